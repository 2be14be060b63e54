// Compares rows of the head with each other and with their mean.

#include "runtime/weights/UntrainedTokens.h"

#include <algorithm>
#include <numeric>

namespace zerocc::runtime {
namespace {

/// A row is untrained if another, or the mean of all, lies within this share of its length. In
/// SmolLM2-135M, the nearest row to an unused token's lies within 0.03, and to a trained special
/// token's beyond 0.2.
constexpr float kNear = 0.1F;

std::vector<float> readRows(const StoredTensor &matrix, int64_t first, int64_t count) {
  std::vector<float> values(count * matrix.shape[1]);
  readFloats(matrix, first * matrix.shape[1], values);
  return values;
}

struct Candidate {
  Candidate(const StoredTensor &head, int64_t token)
      : token(token), row(readRows(head, token, 1)),
        squaredReach(kNear * kNear *
                     std::inner_product(row.begin(), row.end(), row.begin(), 0.0F)) {}

  /// Most rows are ruled out by their first few columns.
  bool isNear(const float *other) const {
    float squaredDistance = 0;
    for (size_t column = 0; column < row.size() && squaredDistance <= squaredReach; ++column)
      squaredDistance += (row[column] - other[column]) * (row[column] - other[column]);
    return squaredDistance <= squaredReach;
  }

  int64_t token;
  std::vector<float> row;
  float squaredReach;
  bool isUntrained = squaredReach == 0;
};

} // namespace

UntrainedTokens::UntrainedTokens(const StoredTensor &head, const TokenDescription &tokens) {
  int64_t rows = head.shape[0], width = head.shape[1];
  std::vector<Candidate> candidates;
  for (const auto &[token, text] : tokens.specialTokens)
    if (token >= 0 && token < rows)
      candidates.emplace_back(head, token);

  if (candidates.empty())
    return;

  std::vector<float> mean(width);
  int64_t chunkRows = std::max<int64_t>(kChunkElements / width, 1);
  for (int64_t first = 0; first < rows; first += chunkRows) {
    std::vector<float> chunk = readRows(head, first, std::min(chunkRows, rows - first));
    for (int64_t row = 0; row * width < std::ssize(chunk); ++row) {
      const float *values = &chunk[row * width];
      for (int64_t column = 0; column < width; ++column)
        mean[column] += values[column] / static_cast<float>(rows);
      for (Candidate &candidate : candidates)
        candidate.isUntrained |= first + row != candidate.token && candidate.isNear(values);
    }
  }

  // transformers starts a token that is added to a model as the mean of the others.
  for (Candidate &candidate : candidates)
    candidate.isUntrained |= candidate.isNear(mean.data());

  for (const Candidate &candidate : candidates) {
    if (!candidate.isUntrained)
      continue;
    used.push_back(candidate.token);
    if (std::ranges::count(tokens.learntTokens, candidate.token) > 0)
      learnt.push_back(candidate.token);
  }
  if (learnt.empty())
    used.clear();
}

} // namespace zerocc::runtime
