#include "passes/codegen/Cubins.h"
#include "passes/codegen/Tool.h"
#include "runtime/base/Error.h"
#include "runtime/base/File.h"
#include "test/codegen/KernelSet.h"

#include <gmock/gmock.h>

namespace zerocc::codegen {
namespace {

using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

TEST(Cubins, AssembleWithNoSpills) {
  for (const KernelSet *set : {&modelKernels(), &randomKernels()}) {
    GpuCode code = compileForGpu(set->module(), CudaToolkit::find());
    EXPECT_EQ(code.launches.size(), set->cases().size());
    EXPECT_EQ(code.ptx.find(".extern"), std::string::npos);
    ASSERT_EQ(code.cubins.size(), 2U);
    for (const GpuCode::Cubin &cubin : code.cubins) {
      EXPECT_THAT(cubin.image.substr(1, 3), StartsWith("ELF"));
      EXPECT_EQ(cubin.warnings, "");
    }
  }
}

TEST(Cubins, AlsoCoverTheGpuThatWasPlannedFor) {
  KernelSet set;
  set.add("twice", [](KernelBuilder &b) { return Outputs{b.mul(b.floats({4, 8}), 2.0)}; });

  for (auto [planned, last] : {std::pair(89, 90), {103, 100}, {120, 120}, {130, 90}})
    EXPECT_EQ(compileForGpu(set.module(), CudaToolkit::find(), planned).cubins.back().architecture,
              last);
}

std::string ptxOfNorm(const CudaToolkit &toolkit) {
  KernelSet set;
  set.add("norm", [](KernelBuilder &b) {
    mlir::Value x = b.convert(b.floats({4, 2048}, b.getBF16Type()), b.getF32Type());
    mlir::Value scale = b.apply<mlir::math::RsqrtOp>(b.sum(b.mul(x, x), 1));
    return Outputs{b.convert(b.mul(x, scale), b.getBF16Type())};
  });
  return compileForGpu(set.module(), toolkit).ptx;
}

TEST(Cubins, MoveSixteenBytesAtOnceAndRoundExactly) {
  std::string ptx = ptxOfNorm(CudaToolkit::find());
  for (const char *instruction : {"ld.global.nc.v4.b32", "st.global.v4.b32", "sqrt.rn.f32",
                                  "mul.rn.f32", "cvt.rn.bf16", "shfl.sync.bfly"})
    EXPECT_THAT(ptx, HasSubstr(instruction));
  EXPECT_THAT(ptx, Not(testing::ContainsRegex("approx|ftz|fma")));
}

TEST(Cubins, NameALibdeviceThatCannotBeRead) {
  ScratchFolder scratch;
  CudaToolkit toolkit = CudaToolkit::find();
  toolkit.libdevice = scratch / "libdevice.10.bc";
  writeFile(toolkit.libdevice, "not bitcode");
  EXPECT_THAT([&] { ptxOfNorm(toolkit); },
              testing::ThrowsMessage<Error>(HasSubstr("libdevice.10.bc: cannot read it")));
}

} // namespace
} // namespace zerocc::codegen
