#ifndef ZEROCC_TEST_KERNELS_CPUTEST_H
#define ZEROCC_TEST_KERNELS_CPUTEST_H

#include "kernels/cpu/Kernels.h"
#include "test/kernels/Problems.h"
#include "test/kernels/Reference.h"

namespace zerocc::kernels::test {

/// Runs for each instruction set, and skips those that the processor lacks.
class CpuTest : public testing::TestWithParam<cpu::Isa> {
protected:
  void SetUp() override {
    if (GetParam() > cpu::bestIsa())
      GTEST_SKIP() << "the processor lacks this instruction set";
  }
};

/// The same for a suite that other targets share.
template <cpu::Isa Set>
struct IsaTest : testing::Test {
  void SetUp() override {
    if (Set > cpu::bestIsa())
      GTEST_SKIP() << "the processor lacks this instruction set";
  }
};

/// Scratch is shared between kernels, so none may rely on what it holds.
inline void spoilScratch(cpu::Workspace &workspace) {
  for (int thread = 0; thread < workspace.pool().size(); ++thread)
    std::fill_n(static_cast<uint8_t *>(workspace.scratch(thread)),
                workspace.scratchBytesPerThread(), 0xff);
}

#define ZEROCC_TEST_EACH_ISA(Suite)                                                                \
  struct Suite : CpuTest {};                                                                       \
  INSTANTIATE_TEST_SUITE_P(                                                                        \
      Cpu, Suite,                                                                                  \
      testing::Values(cpu::Isa::Baseline, cpu::Isa::Avx2, cpu::Isa::Avx512, cpu::Isa::Avx512Bf16), \
      [](const auto &info) { return std::string(cpu::isaName(info.param)); })

} // namespace zerocc::kernels::test

#endif // ZEROCC_TEST_KERNELS_CPUTEST_H
