// The arguments of the kernels that serve lookups, the same for the CPU and for CUDA.

#ifndef ZEROCC_KERNELS_LOOKUPS_H
#define ZEROCC_KERNELS_LOOKUPS_H

#include "kernels/Arguments.h"

namespace zerocc::kernels {

/// result[r, :] = addend[r, :] + the updates[i, :] with indices[i] = r, in order of i.
///
/// A 16-bit result has no addend, and cannot hold running sums. Each row that is looked up then
/// borrows a slot of `sums`: the one with the number of any of its updates.
struct LookupGradArguments {
  const int32_t *indices;
  const void *updates; // [count, width]
  const float *addend; // may be `result`
  void *result;        // [rows, width]
  int64_t rows, count, width;
  FloatType updateType, resultType;

  // Scratch, for a 16-bit result. A slot of -1 is none.
  float *sums = nullptr;           // [count, width]
  int32_t *slotOfUpdate = nullptr; // [count]
  int32_t *slotOfRow = nullptr;    // [rows]

  /// The additions: into the slots, or else into the result itself.
  ScatterAddArguments additions() const {
    if (sums)
      return {sums, slotOfUpdate, updates, count, count, width, updateType};
    return {static_cast<float *>(result), indices, updates, rows, count, width, updateType};
  }
};

/// Moves the elements of `input` that are not negative to the front of `kept`, and notes where each
/// came from and went. All four have `count` elements, and -1 stands for none.
struct CompactArguments {
  const int32_t *input;
  int32_t *kept, *sources, *places;
  int64_t count;
};

} // namespace zerocc::kernels

#endif // ZEROCC_KERNELS_LOOKUPS_H
