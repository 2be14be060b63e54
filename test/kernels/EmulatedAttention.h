#ifndef ZEROCC_TEST_KERNELS_EMULATEDATTENTION_H
#define ZEROCC_TEST_KERNELS_EMULATEDATTENTION_H

#include "kernels/cpu/AttentionTiles.h"

namespace zerocc::kernels::cpu::emulated {

/// The code of avx512bf16::kAttention, for any processor.
extern const AttentionKernels kAttention;

} // namespace zerocc::kernels::cpu::emulated

#endif // ZEROCC_TEST_KERNELS_EMULATEDATTENTION_H
