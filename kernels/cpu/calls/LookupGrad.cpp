// The call `lookup_grad` on the CPU.

#include "kernels/calls/LookupGrad.h"
#include "kernels/Float16.h"
#include "kernels/cpu/Calls.h"
#include "kernels/cpu/Kernels.h"
#include "kernels/cpu/VectorKernels.h"

#include <algorithm>

namespace zerocc::kernels::cpu {
namespace {

void assignSlots(const LookupGradArguments &args) {
  std::fill_n(args.slotOfRow, args.rows, -1);
  for (int32_t update = 0; update < args.count; ++update) {
    int32_t row = args.indices[update];
    bool isInside = row >= 0 && row < args.rows;
    if (isInside && args.slotOfRow[row] < 0)
      args.slotOfRow[row] = update;
    args.slotOfUpdate[update] = isInside ? args.slotOfRow[row] : -1;
  }
  std::fill_n(args.sums, args.count * args.width, 0.0F);
}

/// Writes each row of the result from the float32 row that `sourceOf` gives, or zeros for none.
void writeRows(Workspace &workspace, const LookupGradArguments &args, const auto &sourceOf) {
  constexpr int64_t kGrainRows = 256;
  workspace.pool().parallelForRanges(args.rows, kGrainRows, [&](int64_t begin, int64_t end, int) {
    for (int64_t row = begin; row < end; ++row) {
      void *out = elementAt(args.result, args.resultType, row * args.width);
      if (const float *source = sourceOf(row))
        workspace.vectorKernels().sum({.pieces = source,
                                       .out = out,
                                       .pieceCount = 1,
                                       .elements = args.width,
                                       .pieceType = FloatType::F32,
                                       .outType = args.resultType},
                                      0, args.width);
      else
        std::memset(out, 0, args.width * byteWidth(args.resultType));
    }
  });
}

void lookupGrad(Workspace &workspace, const LookupGradArguments &args) {
  if (args.sums) {
    assignSlots(args);
    run(workspace, args.additions());
    writeRows(workspace, args, [&](int64_t row) {
      return args.slotOfRow[row] < 0 ? nullptr : args.sums + args.slotOfRow[row] * args.width;
    });
    return;
  }

  if (args.addend != args.result)
    writeRows(workspace, args,
              [&](int64_t row) { return args.addend ? args.addend + row * args.width : nullptr; });
  run(workspace, args.additions());
}

} // namespace

Task prepareLookupGrad(CallContext &context, const Call &call) {
  return
      [&context, args = LookupGradCall::arguments(call)] { lookupGrad(context.workspace, args); };
}

} // namespace zerocc::kernels::cpu
