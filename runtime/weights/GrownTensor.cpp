// Averages the rows that are kept, and reads or draws one row at a time.

#include "runtime/weights/GrownTensor.h"

#include "runtime/weights/RandomWeights.h"

#include <cmath>

namespace zerocc::runtime {

GrownTensor::GrownTensor(StoredTensor tensor, const ExtendedTokenizer &tokenizer, std::string name,
                         uint64_t seed)
    : stored(std::move(tensor)), width(stored.shape.size() == 1 ? 1 : stored.shape[1]),
      tokens(tokenizer.size), newIds(tokenizer.newIds), name(std::move(name)), seed(seed) {
  std::vector<double> sum(width);
  std::vector<float> values(width);
  int64_t count = 0;
  for (int64_t row = 0; row < stored.shape[0]; ++row) {
    if (!isKept(row))
      continue;
    readFloats(stored, row * width, values);
    std::ranges::transform(sum, values, sum.begin(), std::plus());
    ++count;
  }

  for (double total : sum)
    mean.push_back(static_cast<float>(total / static_cast<double>(std::max<int64_t>(count, 1))));
}

bool GrownTensor::isKept(int64_t row) const {
  return row < stored.shape[0] && !std::ranges::binary_search(newIds, row);
}

void GrownTensor::read(int64_t first, std::span<float> values) const {
  while (!values.empty()) {
    int64_t row = first / width, column = first % width;
    std::span<float> part = values.first(std::min<int64_t>(std::ssize(values), width - column));

    if (isKept(row)) {
      readFloats(stored, first, part);
    } else {
      bool isNoisy = row < tokens && stored.shape.size() == 2;
      drawNormal(name, isNoisy ? 1 / std::sqrt(static_cast<float>(width)) : 0, seed, first, part);
      std::transform(part.begin(), part.end(), mean.begin() + column, part.begin(), std::plus());
    }

    first += std::ssize(part);
    values = values.subspan(part.size());
  }
}

} // namespace zerocc::runtime
