// Attention with AVX-512's dot product. The instruction is all that the tests have to emulate.

#include "kernels/cpu/Attention.h"
#include "kernels/cpu/vector/Attention.h"
#include "kernels/cpu/vector/Bf16Tiles.h"

#include <immintrin.h>

ZEROCC_BEGIN_VECTOR_CODE
namespace zerocc::kernels::cpu::avx512bf16 {

ZEROCC_INLINE Floats dotPairs(Floats a, Floats b, Floats sums) {
  return _mm512_dpbf16_ps(sums, __m512bh(b), __m512bh(a));
}

const AttentionKernels kAttention = kAttentionWith<Bf16Products<dotPairs>>;

} // namespace zerocc::kernels::cpu::avx512bf16
ZEROCC_END_VECTOR_CODE
