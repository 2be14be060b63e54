// Gives new tokens their rows in an embedding, a head or its bias.

#ifndef ZEROCC_RUNTIME_WEIGHTS_GROWNTENSOR_H
#define ZEROCC_RUNTIME_WEIGHTS_GROWNTENSOR_H

#include "runtime/formats/AddedTokens.h"
#include "runtime/formats/Safetensors.h"

namespace zerocc::runtime {

/// A stored tensor with a row for each token, read as if it had any number of rows. A new token
/// starts as the mean of the others, plus noise of about length 1 in a matrix. The rows beyond the
/// tokenizer are that mean, which no head prefers.
class GrownTensor {
public:
  /// `name` and `seed` choose the noise.
  GrownTensor(StoredTensor stored, const ExtendedTokenizer &tokenizer, std::string name,
              uint64_t seed);

  void read(int64_t first, std::span<float> values) const;

private:
  bool isKept(int64_t row) const;

  StoredTensor stored;
  int64_t width, tokens;
  std::vector<int64_t> newIds;
  std::string name;
  uint64_t seed;
  std::vector<float> mean;
};

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_WEIGHTS_GROWNTENSOR_H
