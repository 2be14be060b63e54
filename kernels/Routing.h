// The arguments of the kernels that route rows to groups, the same for the CPU and for CUDA.

#ifndef ZEROCC_KERNELS_ROUTING_H
#define ZEROCC_KERNELS_ROUTING_H

#include "kernels/Arguments.h"
#include "kernels/Portable.h"

#include <cstring>

namespace zerocc::kernels {

/// The `k` largest elements of each row by `sortKey`, largest first. Ties go to the lower index.
struct TopKArguments {
  const float *input; // [rows, n]
  float *values;      // [rows, k]
  int32_t *indices;   // [rows, k]
  int64_t rows, n, k;
};

/// Orders floats as `<` does, with the two zeros equal and every NaN above infinity. Never 0.
ZEROCC_PORTABLE uint32_t sortKey(float value) {
  constexpr uint32_t kSign = 0x80000000, kInfinity = 0x7f800000;
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);

  uint32_t magnitude = bits & ~kSign;
  if (magnitude > kInfinity)
    return UINT32_MAX;
  return bits & kSign ? kSign - magnitude : kSign + magnitude;
}

/// A stable counting sort of the keys that lie in [0, groups). The groups and the rows are each
/// divided into `parts` equal runs, and a part's groups fill its rows from the first on. Elements
/// that do not fit are left out, and -1 stands for none.
struct GroupByArguments {
  const int32_t *keys; // [count]
  int32_t *sizes;      // [groups]
  int32_t *sources;    // [rows]: the element in each row
  int32_t *places;     // [count]: the row of each element
  int64_t count, groups, rows, parts;

  /// Scratch. The keys are cut into `runs`, which can be counted and placed side by side.
  int32_t *starts;   // [groups]
  int32_t *counters; // [groups, runs]
  int64_t runs;
};

} // namespace zerocc::kernels

#endif // ZEROCC_KERNELS_ROUTING_H
