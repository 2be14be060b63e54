// Chooses the kernels of attention, and runs given ones. Kernels.h does both at once.

#ifndef ZEROCC_KERNELS_CPU_ATTENTION_H
#define ZEROCC_KERNELS_CPU_ATTENTION_H

#include "kernels/cpu/AttentionTiles.h"
#include "kernels/cpu/Workspace.h"

namespace zerocc::kernels::cpu {

const AttentionKernels &attentionKernelsFor(Isa isa, FloatType type);

void run(Workspace &workspace, const AttentionKernels &kernels, const AttentionArguments &args);
void run(Workspace &workspace, const AttentionKernels &kernels, const AttentionGradArguments &args);

namespace avx512bf16 {
/// For bf16 only.
extern const AttentionKernels kAttention;
} // namespace avx512bf16

} // namespace zerocc::kernels::cpu

#endif // ZEROCC_KERNELS_CPU_ATTENTION_H
