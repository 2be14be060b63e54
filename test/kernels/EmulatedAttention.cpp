// Builds attention in bf16 with sixteen generic lanes, and `vdpbf16ps` as Intel's manual defines
// it.

#include "test/kernels/EmulatedAttention.h"

#define ZEROCC_ISA emulated
#define ZEROCC_ISA_LANES 16
// No vector is passed to code that was built for wider registers.
#pragma clang diagnostic ignored "-Wpsabi"

#include "kernels/cpu/vector/Attention.h"
#include "kernels/cpu/vector/Bf16Tiles.h"

#include <cmath>

namespace zerocc::kernels::cpu::emulated {
namespace {

float flushed(float value) {
  return std::fpclassify(value) == FP_SUBNORMAL ? std::copysign(0.0F, value) : value;
}

/// Two fused multiply-adds, the upper halves first. Subnormals count as zero, going in and out.
[[gnu::noinline]] Floats dotPairs(Floats a, Floats b, Floats sums) {
  auto left = __builtin_bit_cast(Bits, a), right = __builtin_bit_cast(Bits, b);
  for (int lane = 0; lane < kLanes; ++lane) {
    for (int shift : {16, 0}) {
      auto half = [=](uint32_t pair) { return flushed(bf16ToFloat(pair >> shift & 0xffffU)); };
      sums[lane] = flushed(std::fma(half(left[lane]), half(right[lane]), flushed(sums[lane])));
    }
  }
  return sums;
}

} // namespace

const AttentionKernels kAttention = kAttentionWith<Bf16Products<dotPairs>>;

} // namespace zerocc::kernels::cpu::emulated
