// The matmul kernels of our own, which do all of a tile's work in place of oneDNN.

#ifndef ZEROCC_KERNELS_CPU_OWNKERNEL_H
#define ZEROCC_KERNELS_CPU_OWNKERNEL_H

#include "kernels/cpu/Bf16Matmul.h"
#include "kernels/cpu/FloatMatmul.h"
#include "kernels/cpu/Isa.h"
#include "kernels/cpu/OneDnn.h"

#include <optional>

namespace zerocc::kernels::cpu {

/// It needs no preparing for a shape, and no bit depends on how the output is cut.
struct OwnKernel {
  int64_t panelColumns, maxDepth;
  size_t (*scratchBytes)(const MatmulArguments &args, int64_t rows, int64_t columns);
  void (*multiplyTile)(const MatmulArguments &args, OutputTile tile, void *scratch);
};

/// Any kernel of ours that the processor can run, whether or not oneDNN would be faster.
inline std::optional<OwnKernel> anyOwnKernel(Isa isa) {
#ifdef __x86_64__
  if (isa >= Isa::Avx2)
    return OwnKernel{avx2::kPanelColumns, avx2::kMaxDepth, avx2::scratchBytes, avx2::multiplyTile};
#endif
  return std::nullopt;
}

/// The kernel that beats oneDNN on a product with no side below `shortestSide`, if there is one.
inline std::optional<OwnKernel> fasterOwnKernel(FloatType type, int64_t shortestSide, Isa isa) {
#ifdef __x86_64__
  if (type == FloatType::BF16 && isa == Isa::Avx512Bf16 && !hasMatrixUnit())
    return OwnKernel{avx512bf16::kPanelColumns, avx512bf16::kMaxDepth, avx512bf16::scratchBytes,
                     avx512bf16::multiplyTile};
  if (isa == Isa::Avx2 && shortestSide >= avx2::kMinSide)
    return anyOwnKernel(isa);
#endif
  return std::nullopt;
}

} // namespace zerocc::kernels::cpu

#endif // ZEROCC_KERNELS_CPU_OWNKERNEL_H
