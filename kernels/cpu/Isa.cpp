// Detects the processor's instruction set, and picks the vector kernels for it.

#include "kernels/cpu/Isa.h"

#include "kernels/Error.h"
#include "kernels/cpu/VectorKernels.h"

#include <algorithm>
#include <cstdlib>

namespace zerocc::kernels::cpu {

constexpr std::string_view kNames[] = {"baseline", "avx2", "avx512", "avx512bf16"};

static Isa isaOfProcessor() {
#ifdef __x86_64__
  // Every processor with AVX2 and FMA also has F16C.
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    bool wide = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
    return !wide ? Isa::Avx2 : __builtin_cpu_supports("avx512bf16") ? Isa::Avx512Bf16 : Isa::Avx512;
  }
#endif
  return Isa::Baseline;
}

static Isa allowedIsa() {
  const char *name = std::getenv("ZEROCC_MAX_ISA");
  const auto *found = name ? std::ranges::find(kNames, name) : std::end(kNames) - 1;
  if (found == std::end(kNames))
    fail("ZEROCC_MAX_ISA is '{}'; use baseline, avx2, avx512 or avx512bf16", name);
  return static_cast<Isa>(found - kNames);
}

Isa bestIsa() {
  static const Isa best = std::min(isaOfProcessor(), allowedIsa());
  return best;
}

bool hasFastDotProduct() {
#ifdef __x86_64__
  return bestIsa() == Isa::Avx512Bf16 && !__builtin_cpu_supports("amx-bf16");
#else
  return false;
#endif
}

std::string_view isaName(Isa isa) { return kNames[static_cast<size_t>(isa)]; }

const VectorKernels &vectorKernelsFor(Isa isa) {
  if (isa > bestIsa())
    fail("this processor cannot run {} kernels; use {}", isaName(isa), isaName(bestIsa()));
#ifdef __x86_64__
  if (isa != Isa::Baseline)
    return isa == Isa::Avx2 ? avx2::kTable : avx512::kTable;
#endif
  return baseline::kTable;
}

} // namespace zerocc::kernels::cpu
