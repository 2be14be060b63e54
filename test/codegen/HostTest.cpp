#include "kernels/Random.h"
#include "runtime/base/Error.h"
#include "test/codegen/Runner.h"

#include "mlir/Parser/Parser.h"

#include <gmock/gmock.h>

namespace zerocc::codegen {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

/// Runs each kernel in one call, and again an item at a time from the last.
void check(const KernelSet &set, const Processor &processor) {
  HostObject object(processor);
  std::vector<int64_t> workItems = object.addKernels(set.module());
  const KernelFunction *functions = loadKernels(object);
  for (auto [index, test] : llvm::enumerate(set.cases())) {
    KernelFunction function = functions[index];
    int64_t items = workItems[index];
    std::string whole = checkCase(test, [&](void *const *buffers) { function(buffers, 0, items); });
    std::string divided = checkCase(test, [&](void *const *buffers) {
      for (int64_t item = items; item > 0; --item)
        function(buffers, item - 1, item);
    });
    EXPECT_TRUE(whole == divided) << "kernel " << index;
  }
}

class HostKernels : public testing::TestWithParam<std::string> {
protected:
  void SetUp() override {
    for (const std::string &feature : processor.features)
      if (!llvm::is_contained(Processor::named("").features, feature))
        GTEST_SKIP() << "this processor lacks " << feature;
  }

  Processor processor = Processor::named(GetParam());
};

TEST_P(HostKernels, OfModelsMatchFloat64) { check(modelKernels(), processor); }
TEST_P(HostKernels, WithRandomBodiesMatchFloat64) { check(randomKernels(), processor); }

// The interpreter would hold the whole tensor, of which the kernel computes only the slice.
TEST_P(HostKernels, CountRandomNumbersPast32Bits) {
  constexpr uint64_t kStart = (uint64_t{2} << 32) - 21;
  constexpr const char *kSource = R"(
    !Row = tensor<1x9000000000xf32>
    graph.kernel @far {
    ^bb0(%keys: tensor<1x2xi32>, %salt: tensor<1xi32>):
      %row = graph.random %keys, %salt : (tensor<1x2xi32>, tensor<1xi32>) -> !Row
      %part = graph.slice %row axis 1 from 8589934571 : (!Row) -> tensor<1x70xf32>
      graph.yield %part : tensor<1x70xf32>
    })";
  auto module =
      mlir::parseSourceString<mlir::ModuleOp>(kSource, modelKernels().module().getContext());
  ASSERT_TRUE(module);
  HostObject object(processor);
  int64_t items = object.addKernels(*module).front();

  alignas(64) uint32_t keys[] = {UINT32_MAX - 9, 7}, salt = 3;
  alignas(64) float part[70];
  void *buffers[] = {keys, &salt, part};
  loadKernels(object)[0](buffers, 0, items);
  for (uint64_t index = 0; index < std::size(part); ++index)
    EXPECT_EQ(part[index], kernels::uniform(keys[0], keys[1], salt, kStart + index)) << index;
}

// The loops of AVX-512, on whatever processor this is.
TEST(WidestHostKernels, MatchFloat64) {
  Processor processor = Processor::named("");
  processor.lanes = 32;
  check(modelKernels(), processor);
  check(randomKernels(), processor);
}

#ifdef __x86_64__
INSTANTIATE_TEST_SUITE_P(Processors, HostKernels, testing::Values("x86-64", "x86-64-v3"));

TEST(Processor, ListsTheFeaturesThatItsCodeMayUse) {
  EXPECT_THAT(Processor::named("x86-64").features, testing::IsEmpty());
  EXPECT_THAT(Processor::named("x86-64-v3").features,
              testing::ElementsAre("sse4.2", "avx", "avx2", "fma", "f16c", "bmi", "bmi2"));
  EXPECT_THAT(Processor::named("znver4").features, testing::Contains("avx512bf16"));
}

TEST(Processor, CompilesForOneThatThisMachineMayNotRun) {
  HostObject object(Processor::named("sapphirerapids"));
  object.addKernels(modelKernels().module());
  EXPECT_NE(loadKernels(object), nullptr);
}
#else
INSTANTIATE_TEST_SUITE_P(Processors, HostKernels, testing::Values(""));
#endif

TEST(Processor, RefusesAnUnknownOr32BitName) {
  for (const char *name : {"zen9", "i686"})
    EXPECT_THAT([&] { Processor::named(name); }, ThrowsMessage<Error>(HasSubstr(name)));
}

// Wide ranges would let a wrong kernel pass.
TEST(Interpreter, PinsDownNearlyEveryElement) {
  for (const KernelSet *set : {&modelKernels(), &randomKernels()}) {
    int64_t wide = 0, all = 0;
    for (const KernelSet::Case &test : set->cases()) {
      for (const Ranges &ranges : test.expected) {
        all += std::ssize(ranges);
        wide += llvm::count_if(ranges, [](Range range) {
          return range.high - range.low > 1e-4 * std::clamp(std::abs(range.low), 1.0, 1e38);
        });
      }
    }
    EXPECT_LT(wide, all / 50);
  }
}

} // namespace
} // namespace zerocc::codegen
