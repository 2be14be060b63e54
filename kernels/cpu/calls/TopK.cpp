// The call `top_k` on the CPU.

#include "kernels/calls/TopK.h"
#include "kernels/cpu/Calls.h"

#include <algorithm>

namespace zerocc::kernels::cpu {
namespace {

/// The elements that are worth waking a thread for.
constexpr int64_t kGrain = int64_t{1} << 13;

/// An insertion sort that keeps `k` elements. Most elements are below the last, and cost one test.
void chooseInRow(const TopKArguments &args, int64_t row) {
  const float *input = args.input + row * args.n;
  float *values = args.values + row * args.k;
  int32_t *indices = args.indices + row * args.k;

  uint32_t threshold = 0;
  for (int32_t index = 0; index < args.n; ++index) {
    uint32_t key = sortKey(input[index]);
    if (key <= threshold)
      continue;

    int64_t place = std::min<int64_t>(index, args.k - 1);
    for (; place > 0 && sortKey(values[place - 1]) < key; --place) {
      values[place] = values[place - 1];
      indices[place] = indices[place - 1];
    }
    values[place] = input[index];
    indices[place] = index;

    if (index >= args.k - 1)
      threshold = sortKey(values[args.k - 1]);
  }
}

} // namespace

Task prepareTopK(CallContext &context, const Call &call) {
  return [&pool = context.workspace.pool(), args = TopKCall::arguments(call)] {
    pool.parallelForRanges(args.rows, 1 + kGrain / args.n, [&](int64_t begin, int64_t end, int) {
      for (int64_t row = begin; row < end; ++row)
        chooseInRow(args, row);
    });
  };
}

} // namespace zerocc::kernels::cpu
