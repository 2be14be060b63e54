// Makes room in a model for new tokens.

#ifndef ZEROCC_TOOLS_DRIVER_VOCABULARY_H
#define ZEROCC_TOOLS_DRIVER_VOCABULARY_H

#include "compiler/config/CompileFlags.h"
#include "compiler/import/Model.h"
#include "runtime/formats/AddedTokens.h"

namespace zerocc {

struct Vocabulary {
  /// The rows that the embedding and the head must have; 0 if the config's are enough.
  int64_t size = 0;
  runtime::AddedTokens added;
  /// Whether the flags change the vocabulary. Then some rows start untrained.
  bool isResized = false;
  /// The parameters with a row for each token; empty if the model's files have all rows right.
  std::vector<std::string> parameters;
};

/// From the flags, and from an adapter whose embedding has grown. `folder` has the tokenizer,
/// unless the adapter does.
Vocabulary resolveVocabulary(const CompileFlags &flags, const Model &model,
                             const std::filesystem::path &folder);

} // namespace zerocc

#endif // ZEROCC_TOOLS_DRIVER_VOCABULARY_H
