// 8-bit AdamW on the CPU.

#include "test/kernels/CpuTest.h"
#include "test/kernels/MomentsSuite.h"

namespace zerocc::kernels::test {
namespace {

template <cpu::Isa Set>
struct UpdateOnCpu : IsaTest<Set> {
  static void update(const UpdateArguments &args) {
    cpu::Workspace workspace(2, Set);
    cpu::run(workspace, args);
  }
};

} // namespace

INSTANTIATE_TYPED_TEST_SUITE_P(Baseline, Moments, UpdateOnCpu<cpu::Isa::Baseline>);
INSTANTIATE_TYPED_TEST_SUITE_P(Avx2, Moments, UpdateOnCpu<cpu::Isa::Avx2>);
INSTANTIATE_TYPED_TEST_SUITE_P(Avx512, Moments, UpdateOnCpu<cpu::Isa::Avx512>);

} // namespace zerocc::kernels::test
