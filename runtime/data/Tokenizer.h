// Turns a run's text data into token files.

#ifndef ZEROCC_RUNTIME_DATA_TOKENIZER_H
#define ZEROCC_RUNTIME_DATA_TOKENIZER_H

#include "runtime/data/Documents.h"
#include "runtime/flags/DataFlags.h"
#include "runtime/formats/AddedTokens.h"

#include <vector>

namespace zerocc::runtime {

/// Where a run's tokenizer and chat template are. Those of an adapter that is continued or merged
/// come before its base model's, since it was trained with them.
std::filesystem::path tokenizerFolder(const std::filesystem::path &model,
                                      const std::filesystem::path &adapter);

/// The flags that decide which tokens a row becomes, and that only the tool can follow.
std::vector<std::string> formatWords(const DataFlags &flags);

/// The flags that tell a Python tool of those tokens.
std::vector<std::string> tokenWords(const AddedTokens &added);

/// Runs zerocc-tokenize, which keeps its token files in a cache.
struct Tokenizer {
  const DataFlags &flags;
  DataShape shape;
  /// `adapter` may be empty.
  std::filesystem::path model, adapter, toolsFolder;
  AddedTokens added;

  std::filesystem::path folder() const { return tokenizerFolder(model, adapter); }

  /// Each returns the path of a token file. `names` are those of dataset_info.json.
  std::filesystem::path tokenize(const std::string &file) const;
  /// They are mixed as the flags say, by `mixSeed`; with none, they follow each other.
  std::filesystem::path tokenizeDatasets(const std::string &names,
                                         std::optional<uint64_t> mixSeed) const;
};

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_DATA_TOKENIZER_H
