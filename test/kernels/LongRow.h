// Attention at the end of a row whose offsets and dropout counters have passed 2^32.

#ifndef ZEROCC_TEST_KERNELS_LONGROW_H
#define ZEROCC_TEST_KERNELS_LONGROW_H

#include "test/kernels/Reference.h"
#include "test/kernels/SparseTensor.h"

#include <gtest/gtest.h>

namespace zerocc::kernels::test {

/// Queries and keys are zeros and the window is 2, so an output is the mean of two values, each as
/// dropout leaves it. Only the last 64 queries of head 0 are to be computed.
struct LongRow {
  static constexpr int64_t kLength = 5'000'000, kHeads = 8, kSize = 128, kFirst = kLength - 64;

  static int64_t at(int64_t position) { return position * kHeads * kSize; }

  explicit LongRow(FloatType type)
      : zeros(type, at(kLength)), v(type, at(kLength)), out(type, at(kLength)) {
    for (int64_t position = kFirst - 1; position < kLength; ++position)
      v.set(at(position), static_cast<float>(position - kFirst + 2));
    args = {.q = zeros.data(),
            .k = zeros.data(),
            .v = v.data(),
            .rowKeys = rowKeys,
            .out = out.data(),
            .batch = 1,
            .queryLength = kLength,
            .keyLength = kLength,
            .heads = kHeads,
            .kvHeads = kHeads,
            .headSize = kSize,
            .type = type,
            .scale = 1,
            .causal = true,
            .window = 2,
            .dropout = 0.5F,
            .salt = 11};
  }

  void expectLastQueries() const {
    for (int64_t query = kFirst; query < kLength; ++query) {
      double mean = 0;
      for (int64_t key : {query - 1, query})
        mean += dropoutFactor(args, 0, query * kLength + key) * v[at(key)] / 2;
      EXPECT_EQ(out[at(query)], mean) << query;
    }
  }

  /// The low word carries halfway through those queries.
  uint32_t rowKeys[2] = {-static_cast<uint32_t>((kFirst + 32) * (kLength + 1)), 7};
  SparseTensor zeros, v, out;
  AttentionArguments args;
};

} // namespace zerocc::kernels::test

#endif // ZEROCC_TEST_KERNELS_LONGROW_H
