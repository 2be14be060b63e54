// The kernels of QLoRA, 8-bit AdamW and FP8. test/gpu builds them again for a real GPU.

#include "kernels/calls/CastFp8.h"
#include "kernels/calls/CastShard.h"
#include "kernels/calls/Decode.h"
#include "kernels/calls/ShardMaxima.h"
#include "kernels/calls/TransposeFp8.h"
#include "test/cuda/CudaTest.h"
#include "test/kernels/LowPrecisionSuite.h"
#include "test/kernels/MomentsSuite.h"

namespace zerocc::kernels::test {
namespace {

struct OnWholeGrid : CudaTest {
  void update(const UpdateArguments &args) { run(args); }
};

/// Our kernels then loop, and the emulator runs their threads backwards.
struct OnTwoBlocks : CudaTest {
  static void update(const UpdateArguments &args) { runOnTwoBlocks(args); }

  static void runCall(const Call &call) {
    if (call.kernel == "decode")
      runOnTwoBlocks(DecodeCall::arguments(call));
    else if (call.kernel == "cast_fp8")
      runOnTwoBlocks(CastFp8Call::arguments(call));
    else if (call.kernel == "transpose_fp8")
      runOnTwoBlocks(TransposeFp8Call::arguments(call));
    else if (call.kernel == "shard_maxima")
      runOnTwoBlocks(ShardMaximaCall::arguments(call));
    else
      runOnTwoBlocks(CastShardCall::arguments(call));
  }
};

} // namespace

INSTANTIATE_TYPED_TEST_SUITE_P(Cuda, LowPrecision, OnWholeGrid);
INSTANTIATE_TYPED_TEST_SUITE_P(CudaLooping, LowPrecision, OnTwoBlocks);
INSTANTIATE_TYPED_TEST_SUITE_P(Cuda, Moments, OnWholeGrid);
INSTANTIATE_TYPED_TEST_SUITE_P(CudaLooping, Moments, OnTwoBlocks);

} // namespace zerocc::kernels::test
