// The call `cast_fp8` on the CPU.

#include "kernels/calls/CastFp8.h"
#include "kernels/cpu/ByteTiles.h"
#include "kernels/cpu/Calls.h"
#include "kernels/cpu/VectorKernels.h"

namespace zerocc::kernels::cpu {
namespace {

void castTile(const VectorKernels &kernels, const CastFp8Arguments &args, ByteTile tile) {
  constexpr int64_t kStride = ByteTile::kMostColumns;
  uint8_t codes[ByteTile::kMostRows * kStride];

  for (int64_t row = 0; row < tile.rows; ++row) {
    int64_t first = (tile.row + row) * args.columns + tile.column;
    kernels.narrowToFp8(elementAt(args.input, args.inputType, first), args.inputType, *args.scale,
                        codes + row * kStride, args.type, tile.columns);
    if (args.result)
      std::copy_n(codes + row * kStride, tile.columns, args.result + first);
  }
  if (!args.transposed)
    return;

  int64_t rows = paddedForFp8(tile.rows), stride = paddedForFp8(args.rows);
  std::fill(codes + tile.rows * kStride, codes + rows * kStride, 0);
  kernels.transposeBytes(codes, kStride, args.transposed + tile.column * stride + tile.row, stride,
                         rows, tile.columns);
}

} // namespace

Task prepareCastFp8(CallContext &context, const Call &call) {
  return [&workspace = context.workspace, args = CastFp8Call::arguments(call)] {
    *args.scale = fp8Scale(*args.largest, args.type);
    forEachByteTile(workspace.pool(), args.rows, args.columns,
                    [&](ByteTile tile) { castTile(workspace.vectorKernels(), args, tile); });
  };
}

} // namespace zerocc::kernels::cpu
