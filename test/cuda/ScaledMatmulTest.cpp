// FP8 products on the stand-in for cuBLASLt.

#include "test/cuda/CudaTest.h"
#include "test/kernels/ScaledProducts.h"

#include <gmock/gmock.h>

namespace zerocc::kernels::test {
namespace {

struct CudaScaledMatmul : CudaTest {
  auto runner() {
    return [this](const Call &call) { runCall(call); };
  }
};

TEST_F(CudaScaledMatmul, MatchesTheReference) { checkEveryScaledProduct(runner()); }

TEST_F(CudaScaledMatmul, NeedsAdaOrLater) {
  fake::machine.gpus[0] = {.major = 8, .minor = 6};
  EXPECT_THAT([&] { checkProduct({}, runner()); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("--fp8 needs a GPU of sm_89")));

  fake::machine.gpus[0].minor = 9;
  checkProduct({}, runner());
}

TEST_F(CudaScaledMatmul, AccumulatesFastOnlyIfAsked) {
  for (bool fast : {true, false}) {
    checkProduct({.fast = fast}, runner());
    EXPECT_EQ(fake::machine.accumulatedFast, fast);
  }
}

} // namespace

} // namespace zerocc::kernels::test
