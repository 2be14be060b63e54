// The call `transpose_fp8` on the CPU.

#include "kernels/calls/TransposeFp8.h"
#include "kernels/cpu/ByteTiles.h"
#include "kernels/cpu/Calls.h"
#include "kernels/cpu/VectorKernels.h"

namespace zerocc::kernels::cpu {

Task prepareTransposeFp8(CallContext &context, const Call &call) {
  return [&workspace = context.workspace, args = TransposeFp8Call::arguments(call)] {
    forEachByteTile(workspace.pool(), args.rows, args.columns, [&](ByteTile tile) {
      workspace.vectorKernels().transposeBytes(
          args.input + tile.row * args.columns + tile.column, args.columns,
          args.result + tile.column * args.rows + tile.row, args.rows, tile.rows, tile.columns);
    });
  };
}

} // namespace zerocc::kernels::cpu
