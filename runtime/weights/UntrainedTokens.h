// Finds the tokens that a base model never learnt.

#ifndef ZEROCC_RUNTIME_WEIGHTS_UNTRAINEDTOKENS_H
#define ZEROCC_RUNTIME_WEIGHTS_UNTRAINEDTOKENS_H

#include "runtime/formats/Safetensors.h"
#include "runtime/formats/TokenDescription.h"

namespace zerocc::runtime {

/// A base model has tokens that it was never taught to write, such as the one that ends a turn.
/// Their rows of the head are all but equal, so no adapter of other layers can prefer one of them.
struct UntrainedTokens {
  /// Among the special tokens of the data. `head` is a matrix of floats with a row for each token.
  UntrainedTokens(const StoredTensor &head, const TokenDescription &tokens);

  /// Those that the data would have the model write, and all. Both are empty if the first is.
  std::vector<int64_t> learnt, used;
};

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_WEIGHTS_UNTRAINEDTOKENS_H
