// The calls of QLoRA and FP8: their definitions, and their kernels on the CPU.

#include "kernels/CudaLimits.h"
#include "kernels/Error.h"
#include "kernels/cpu/Calls.h"
#include "test/kernels/CpuTest.h"
#include "test/kernels/LowPrecisionSuite.h"
#include "test/kernels/ScaledProducts.h"

namespace zerocc::kernels::test {
namespace {

using enum ElementType;
using testing::HasSubstr;

void runWithWorkspace(cpu::CallContext &context, Call call) {
  std::vector<std::byte> bytes(findCall(call.kernel)->workspaceBytes(call, Target::Cpu));
  call.workspace = {bytes.data(), std::ssize(bytes)};
  cpu::prepare(context, call)();
}

template <cpu::Isa Set>
struct CallsOnCpu : IsaTest<Set> {
  static void runCall(const Call &call) {
    cpu::Workspace workspace(2, Set);
    cpu::CallContext context(workspace);
    runWithWorkspace(context, call);
  }
};

Call without(Call call, std::string_view name) {
  std::erase_if(call.operands, [&](const Operand &operand) { return operand.name == name; });
  return call;
}

Call product(int64_t m, int64_t n, int64_t k) {
  return {"scaled_matmul",
          {{"lhs", F8E5M2, {m, k}},
           {"rhs", F8E4M3, {n, k}},
           {"lhs_scale", F32, {1}},
           {"rhs_scale", F32, {1}},
           {"result", F32, {m, n}}}};
}

TEST(LowPrecisionCalls, RefuseByName) {
  const Call decode{"decode",
                    {{"blocks", I8, {2, 132}}, {"groups", F32, {1, 2}}, {"result", BF16, {3, 99}}}};
  const Call cast{"cast_fp8",
                  {{"input", BF16, {3, 32}},
                   {"largest", F32, {1}},
                   {"scale", F32, {1}},
                   {"result", F8E4M3, {3, 32}}}};
  const Call transpose{"transpose_fp8",
                       {{"input", F8E4M3, {16, 32}}, {"result", F8E4M3, {32, 16}}}};
  const Call maxima{"shard_maxima",
                    {{"values", F32, {512}}, {"starts", I32, {3}}, {"result", F32, {3}}}};
  const Call shard{"cast_shard",
                   {{"values", F32, {512}},
                    {"starts", I32, {3}},
                    {"maxima", F32, {2, 5}},
                    {"result", F8E4M3, {512}},
                    {"scales", F32, {3, 4}}}};
  const Call matmul = product(3, 16, 32), half = with(matmul, {"result", BF16, {3, 16}});
  for (const Call &call : {decode, cast, transpose, maxima, shard, matmul})
    EXPECT_EQ(findCall(call.kernel)->check(call), "");

  const std::pair<Call, const char *> cases[] = {
      {with(decode, {"blocks", F32, {2, 132}}), "cannot take `blocks` in f32"},
      {withOption(decode, "group_elements", 0), "positive multiple of 64"},
      {withOption(decode, "group_elements", 96), "positive multiple of 64"},
      {with(decode, {"result", BF16, {int64_t{1} << 37}}), "fewer than 2^37"},
      {with(decode, {"blocks", I8, {1, 132}}), "`blocks` of 2 x 132 with `groups`"},
      {without(decode, "groups"), "`blocks` of 2 x 144 without `groups`"},
      {withOption(decode, "group_elements", 128), "`groups` of 3 x 2"},

      {with(cast, {"result", I8, {3, 32}}), "cannot take `result` in i8"},
      {with(cast, {"input", BF16, {96}}), "a matrix"},
      {with(cast, {"input", BF16, {4, 24}}), "multiple of 16"},
      {with(cast, {"largest", F32, {2}}), "of one element"},
      {with(cast, {"scale", F32, {0}}), "of one element"},
      {without(cast, "result"), "or both"},
      {with(cast, {"transposed", F8E5M2, {32, 16}}), "of one element type"},
      {with(cast, {"result", F8E4M3, {32, 3}}), "the input's shape"},
      {with(cast, {"transposed", F8E4M3, {32, 3}}), "`transposed` of 32 x 16"},

      {with(transpose, {"input", F8E4M3, {512}}), "a matrix"},
      {with(transpose, {"input", F8E4M3, {8, 32}}), "multiples of 16"},
      {with(transpose, {"input", F8E4M3, {16, 8}}), "multiples of 16"},
      {with(transpose, {"result", F8E4M3, {16, 32}}), "cannot transpose"},
      {with(transpose, {"result", F8E5M2, {32, 16}}), "cannot transpose"},

      {with(matmul, {"lhs", F8E5M2, {1, 3, 32}}), "needs matrices"},
      {product(0, 16, 32), "not empty"},
      {with(matmul, {"rhs", F8E4M3, {16, 16}}), "cannot multiply 3x32xf8E5M2"},
      {with(matmul, {"result", F32, {16, 3}}), "into 16x3xf32"},
      {product(3, 8, 32), "multiples of 16"},
      {product(3, 16, 24), "multiples of 16"},
      {with(matmul, {"rhs", F8E5M2, {16, 32}}), "two operands in f8E5M2"},
      {with(matmul, {"lhs_scale", F32, {3}}), "scales of one element"},
      {with(matmul, {"rhs_scale", F32, {16}}), "scales of one element"},
      {with(half, {"addend", F32, {16}}), "an addend of the result's type"},
      {with(half, {"addend", BF16, {3}}), "one row of it"},
      {withOption(with(half, {"addend", BF16, {16}}), "beta", 2), "a beta of 1"},
      {with(matmul, {"addend", F32, {16}}), "cannot add a bias"},

      {with(maxima, {"values", F32, {2, 256}}), "a vector of values"},
      {with(shard, {"values", F32, {500}}), "whole blocks"},
      {with(maxima, {"starts", I32, {0}}), "at least one start"},
      {withOption(maxima, "group_stride", 0), "positive"},
      {withOption(maxima, "group_size", 0), "positive"},
      {withOption(maxima, "group_size", 0x1p30), "fewer than 2^31 blocks"},
      {with(maxima, {"result", F32, {4}}), "a result for each start"},

      {with(shard, {"maxima", F32, {5}}), "a row of maxima"},
      {with(shard, {"maxima", F32, {0, 5}}), "a row of maxima"},
      {withOption(shard, "first", -1), "from column -1"},
      {withOption(shard, "first", 3), "3 maxima from column 3 of 5"},
      {with(shard, {"result", F8E5M2, {512}}), "in f8E4M3FN"},
      {with(shard, {"result", F8E4M3, {256}}), "for each value"},
      {with(shard, {"scales", F32, {3}}), "`scales` of 3 x 4"},
  };
  for (const auto &[call, words] : cases)
    EXPECT_THAT(findCall(call.kernel)->check(call), HasSubstr(words));
}

ZEROCC_TEST_EACH_ISA(ScaledProducts);

TEST_P(ScaledProducts, MatchTheReference) {
  cpu::Workspace workspace(2, GetParam());
  cpu::CallContext context(workspace);
  checkEveryScaledProduct([&](const Call &call) { runWithWorkspace(context, call); });
}

TEST(ScaledMatmul, OnlyTheCpuPaysForWideCopies) {
  const CallDefinition &definition = *findCall("scaled_matmul");
  Call call = product(8192, 8192, 8192);
  EXPECT_TRUE(definition.work(call).fp8);
  EXPECT_EQ(definition.leastWorkspaceBytes(call), 0);
  EXPECT_EQ(definition.workspaceBytes(call, Target::Cpu), int64_t{4} * 8192 * 8192);
  EXPECT_EQ(definition.workspaceBytes(call, Target::Cuda), cuda::kMaxMatmulWorkspaceBytes);

  cpu::Workspace workspace(1);
  cpu::CallContext context(workspace);
  EXPECT_THAT([&] { cpu::prepare(context, call); },
              testing::ThrowsMessage<Error>(HasSubstr("needs a workspace")));
}

TEST(ScaledMatmul, ReproducibleBitsDoNotDependOnThreads) {
  constexpr int64_t kColumns = 304, kDepth = 416;
  Codes codes = randomCodes(kColumns * kDepth, 1);
  for (uint8_t &code : codes)
    code &= 0xbf; // finite in both types
  float scale = 0.5F;

  for (int64_t rows : {20, 270}) {
    auto multiplyOn = [&](int threads) {
      Tensor result(FloatType::F32, rows * kColumns);
      Call call = product(rows, kColumns, kDepth);
      for (Operand &operand : call.operands)
        operand.address = isFp8(operand.type)        ? codes.data()
                          : operand.name == "result" ? result.data()
                                                     : &scale;

      cpu::Workspace workspace(threads);
      cpu::CallContext context(workspace, /*reproducible=*/true);
      runWithWorkspace(context, call);
      return result;
    };
    EXPECT_TRUE(multiplyOn(1) == multiplyOn(3)) << rows;
  }
}

} // namespace

INSTANTIATE_TYPED_TEST_SUITE_P(Baseline, LowPrecision, CallsOnCpu<cpu::Isa::Baseline>);
INSTANTIATE_TYPED_TEST_SUITE_P(Avx2, LowPrecision, CallsOnCpu<cpu::Isa::Avx2>);
INSTANTIATE_TYPED_TEST_SUITE_P(Avx512, LowPrecision, CallsOnCpu<cpu::Isa::Avx512>);
INSTANTIATE_TYPED_TEST_SUITE_P(Avx512Bf16, LowPrecision, CallsOnCpu<cpu::Isa::Avx512Bf16>);

} // namespace zerocc::kernels::test
