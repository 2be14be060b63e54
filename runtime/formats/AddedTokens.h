// Adds tokens to a tokenizer.json, as transformers' `add_tokens` does.

#ifndef ZEROCC_RUNTIME_FORMATS_ADDEDTOKENS_H
#define ZEROCC_RUNTIME_FORMATS_ADDEDTOKENS_H

#include "runtime/base/Json.h"
#include "runtime/formats/Plan_generated.h"

#include <vector>

namespace zerocc::runtime {

using AddedTokens = std::vector<plan::AddedTokenT>;

AddedTokens addedTokensOf(const plan::Model &model);

/// The tokenizer of a folder, with those tokens. zerocc_tools/model.py gives them the same numbers.
struct ExtendedTokenizer {
  ExtendedTokenizer(const std::filesystem::path &folder, const AddedTokens &tokens);

  json::object file;
  /// The members of its `added_tokens` that are new.
  json::array entries;
  /// The numbers that had no token before, in order.
  std::vector<int64_t> newIds;
  /// One more than the highest number.
  int64_t size = 0;
};

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_FORMATS_ADDEDTOKENS_H
