// Names the instruction sets that the CPU kernels can use.

#ifndef ZEROCC_KERNELS_CPU_ISA_H
#define ZEROCC_KERNELS_CPU_ISA_H

#include <cstdint>
#include <string_view>

namespace zerocc::kernels::cpu {

/// The instruction sets that the vector kernels are compiled for; each includes those before it.
/// The baseline is SSE2 on x86-64 and Neon on Arm, and AVX2 comes with FMA and F16C.
enum class Isa : uint8_t { Baseline, Avx2, Avx512, Avx512Bf16 };

/// The widest set that this processor runs, up to the one that ZEROCC_MAX_ISA names.
Isa bestIsa();

/// Whether bf16's dot product outruns float32's multiply-add. On processors with AMX it does not.
bool hasFastDotProduct();

std::string_view isaName(Isa isa);

} // namespace zerocc::kernels::cpu

#endif // ZEROCC_KERNELS_CPU_ISA_H
