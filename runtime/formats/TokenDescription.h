// The JSON at the end of a token file.

#ifndef ZEROCC_RUNTIME_FORMATS_TOKENDESCRIPTION_H
#define ZEROCC_RUNTIME_FORMATS_TOKENDESCRIPTION_H

#include "runtime/formats/AddedTokens.h"

#include <map>
#include <unordered_map>
#include <vector>

namespace zerocc::runtime {

using TokenNumbers = std::unordered_map<std::string, uint32_t>;

/// Of all tokens in the contents of a tokenizer.json. Errors name `file`.
TokenNumbers numberTokens(const json::object &tokenizer, const std::filesystem::path &file);

/// How text became a token file's tokens, and so what a model that learns them must be saved with.
/// Data that came as tokens has only `examples`. docs/reference/formats.md lists the keys.
struct TokenDescription {
  TokenDescription() = default;
  /// Errors call the data `name`.
  TokenDescription(std::string_view text, std::string name);

  /// Fails if `folder` has a tokenizer.json, and that with `added` did not make the tokens.
  void checkTokenizer(const std::filesystem::path &folder, const AddedTokens &added) const;

  std::string name;
  json::object fingerprint;
  /// Keys to set in tokenizer_config.json.
  json::object tokenizerConfig;
  /// Jinja by name: `default`, and for some models `tool_use`.
  std::map<std::string, std::string> chatTemplates;

  /// The special tokens in the data, with their text; those that are learnt; and those that end an
  /// answer or a document.
  std::map<int64_t, std::string> specialTokens;
  std::vector<int64_t> learntTokens, stopTokens;

  /// `pairs` or `feedback` if several documents make one example, and otherwise empty.
  std::string examples;
  /// For pairs that came as text: `dpo` or `rm`, whose rows end differently.
  std::string stage;
};

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_FORMATS_TOKENDESCRIPTION_H
