// What only rows of many tokens reach, on the few blocks that the emulator has time for.

#include "kernels/cuda/Documents.h"
#include "test/cuda/AttentionCheck.h"
#include "test/cuda/CudaTest.h"
#include "test/kernels/LongRow.h"

namespace zerocc::kernels::test {
namespace {

using LongRows = CudaTest;

// The first blocks have the last queries of head 0.
TEST_F(LongRows, OffsetsAndCountersPass32Bits) {
  for (FloatType type : {FloatType::F32, FloatType::F16}) {
    LongRow row(type);
    cuda::KernelLaunch kernel = cuda::launchesFor(row.args).front();
    int64_t tiles = kernel.blocks / LongRow::kHeads;
    void *parameter = kernel.parameter.data();
    cuda::emulate(kernel.entry, static_cast<int>(64 * tiles / LongRow::kLength), kernel.threads,
                  &parameter, kernel.sharedBytes, Order::Ascending);
    row.expectLastQueries();
  }
}

TEST_F(LongRows, DocumentsAreFoundByBisectionOnlyIfTheirIdsAreInOrder) {
  for (auto [causal, returns] : {std::pair(true, false), {false, false}, {false, true}}) {
    AttentionProblem problem({"packed", 2, 270, 270, 2, 1, 8, causal, 0, 1}, FloatType::F16);
    pack(problem, {{1, 63, 130, 76}, {129, 1, 139, 1}});
    if (returns)
      problem.segments.back() = 0;

    int32_t descents = -1;
    run(cuda::FindDescentsArguments{problem.segments.data(), 2, 270, &descents});
    EXPECT_EQ(descents, returns);

    cuda::RowFindings found{.descents = &descents};
    queue.prepareLaunches(cuda::tensorCoreLaunches(problem.args.forward, found))();
    queue.prepareLaunches(cuda::tensorCoreLaunches(problem.args, found))();
    expectReferenceAttention(problem);
  }
}

} // namespace
} // namespace zerocc::kernels::test
