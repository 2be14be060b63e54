// Copies strided lines, or adds them to sums.

#include "kernels/cuda/Lines.h"

#include "kernels/cuda/Vectors.h"

namespace zerocc::kernels::cuda {
namespace {

struct MoveLines {
  MoveLinesArguments args;
  int64_t vectorsOfLine = ceilDiv(args.width, kWideElements);

  ZEROCC_DEVICE void run() const {
    constexpr int n = kWideElements;
    for (int64_t at = gridThread(); at < args.count * vectorsOfLine; at += gridThreads()) {
      int64_t line = at / vectorsOfLine, column = at % vectorsOfLine * n;
      int64_t left = args.width - column;

      Floats<n> values =
          loadFloats<n>(args.from.data, args.from.type, line * args.from.stride + column, left);
      if (args.addend)
        addTo(values, loadFloats<n>(args.addend, FloatType::F32, line * args.width + column, left));
      storeFloats(args.to.data, args.to.type, line * args.to.stride + column, left, values);
    }
  }
};

} // namespace

Launches launchesFor(const MoveLinesArguments &args) {
  MoveLines kernel{args};
  return {launchOf(kernel, streamingBlocks(args.count * kernel.vectorsOfLine, 1))};
}

} // namespace zerocc::kernels::cuda
