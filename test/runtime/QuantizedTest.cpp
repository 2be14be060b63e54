// Quantised types in a plan: what is refused, what is loaded, and what a Sum is given.

#include "test/runtime/Support.h"

#include "kernels/cpu/Kernels.h"
#include "runtime/cpu/Device.h"
#include "runtime/exec/Operands.h"
#include "runtime/weights/InitialWeights.h"
#include "runtime/weights/LoadShards.h"

namespace zerocc::test {
namespace {

using namespace runtime;
using plan::DType;
using Quantized = ScratchTest;

constexpr int64_t kElements = 6 * kernels::kBlockElements;

/// Two pieces of Q8 to reordered Q4, with feedback.
plan::SumT &addSum(PlanBuilder &builder) {
  plan::SumT sum;
  sum.elements = kElements;
  sum.piece_count = sum.rows = 2;
  sum.columns = 3;
  sum.piece_type = DType::Q8;
  sum.out_type = DType::Q4;
  sum.pieces = own(builder.allocate(plan::bytesFor(DType::Q8, 2 * kElements)));
  sum.out = own(builder.allocate(plan::bytesFor(DType::Q4, kElements)));
  sum.feedback = own(builder.allocate(plan::bytesFor(DType::Q8, kElements)));
  sum.state = own(builder.allocate(kernels::kRecordBytes));
  sum.beta = 0.5F;
  sum.period = 7;
  sum.first = true;
  builder.addEntry("step");
  return *builder.add(std::move(sum)).command.AsSum();
}

TEST_F(Quantized, ASumThatCouldNotRunIsRefused) {
  auto expectRefusal = [](const char *words, void (*harm)(plan::SumT &)) {
    PlanBuilder builder;
    harm(addSum(builder));
    EXPECT_THAT([&] { builder.finish(); }, failsWith(words));
  };
  expectRefusal("operand is not whole blocks", [](plan::SumT &sum) { --sum.elements; });
  expectRefusal("parts are not whole blocks", [](plan::SumT &sum) { sum.columns = 2; });
  expectRefusal("parts are not whole blocks", [](plan::SumT &sum) { sum.rows = 0; });
  expectRefusal("out is too small", [](plan::SumT &sum) { sum.out_type = DType::Q8; });
  expectRefusal("feedback is too small", [](plan::SumT &sum) { *sum.feedback = *sum.out; });
  expectRefusal("state is too small", [](plan::SumT &sum) { sum.state.reset(); });
  expectRefusal("has an addend", [](plan::SumT &sum) {
    sum.addend = own(*sum.pieces);
    sum.addend_type = DType::F16;
  });
  expectRefusal("only a quantised output", [](plan::SumT &sum) {
    *sum.out = *sum.pieces;
    sum.out_type = DType::F16;
  });
}

TEST_F(Quantized, BlocksAreGatheredButNotSummedByACollective) {
  PlanBuilder builder(2);
  plan::Span one = builder.allocate(132), two = builder.allocate(264);
  builder.addEntry("step");
  builder.collective(plan::CollectiveKind::AllGather, one, two, {1, 2}, DType::Q4);
  builder.collective(plan::CollectiveKind::AllToAll, two, two, {1, 2}, DType::Q4);
  builder.finish();
  builder.collective(plan::CollectiveKind::ReduceScatter, two, one, {1, 2}, DType::Q4);
  EXPECT_THAT([&] { builder.finish(); }, failsWith("cannot be summed"));
}

TEST_F(Quantized, TheKernelGetsEveryField) {
  PlanBuilder builder;
  addSum(builder);
  const plan::Plan &plan = builder.finish();
  const plan::Sum &sum =
      *plan.entries()->Get(0)->sections()->Get(0)->ops()->Get(0)->command_as_Sum();
  cpu::CpuDevice device(plan, nullptr, 1, std::nullopt);
  Arena arena(*plan.memory(), device);
  kernels::SumArguments args = Operands(plan, arena, 0).of(sum);
  EXPECT_THAT(std::tie(args.pieceType, args.outType, args.rows, args.columns),
              testing::FieldsAre(kernels::kQ8, kernels::kQ4, 2, 3));
  EXPECT_THAT(args.feedback,
              testing::FieldsAre(arena.address<void>(sum.feedback()),
                                 arena.address<kernels::StepState>(sum.state()), 0.5F, 7, true));
}

TEST_F(Quantized, AFrozenShardIsLoadedAsTheKernelWouldQuantiseIt) {
  constexpr int64_t kLong = 2 * kChunkElements + 1000;
  std::vector<float> values(kLong);
  for (int64_t index = 0; index < kLong; ++index)
    values[index] = static_cast<float>(index % 1009) / 7 - 50;
  write("model.safetensors", safetensors({{"embed", {kLong}, values}, {"bias", {2}, {1, -3}}}));

  PlanBuilder builder(2);
  builder.spec.training->type = DType::BF16;
  builder.addParameter("embed", {kLong});
  builder.addParameter("bias", {2});
  builder.addBucket({1, 2}, DType::BF16);
  builder.addBucket({1, 2}, DType::Q8);
  const plan::Plan &plan = builder.finish();
  const plan::Bucket &floats = *plan.buckets()->Get(0), &blocks = *plan.buckets()->Get(1);
  for (const std::optional<fs::path> &from : {std::optional(folder), {}}) {
    for (int rank : {0, 1}) {
      cpu::CpuDevice device(plan, nullptr, 1, std::nullopt);
      Arena arena(*plan.memory(), device);
      arena.poison();
      loadShards(plan, InitialWeights(plan, from, 42), arena, rank);

      int64_t shard = floats.elements() / 2;
      std::vector<std::byte> requantized(plan::bytesFor(DType::Q8, shard));
      kernels::cpu::runOnThisThread({.pieces = arena.address(floats.storage()),
                                     .out = requantized.data(),
                                     .pieceCount = 1,
                                     .elements = shard,
                                     .pieceType = kernels::FloatType::BF16,
                                     .outType = kernels::kQ8});
      // Values are compared, since a block of padding may have any scale.
      auto dequantize = [&](const void *pieces) {
        std::vector<float> out(shard);
        kernels::cpu::runOnThisThread({.pieces = pieces,
                                       .out = out.data(),
                                       .pieceCount = 1,
                                       .elements = shard,
                                       .pieceType = kernels::kQ8});
        return out;
      };
      std::vector<float> loaded = dequantize(arena.address(blocks.storage()));
      EXPECT_TRUE(loaded == dequantize(requantized.data()));
      EXPECT_FALSE(loaded == std::vector<float>(shard));
    }
  }
}

} // namespace
} // namespace zerocc::test
