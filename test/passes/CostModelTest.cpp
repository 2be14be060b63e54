#include "passes/CostModel.h"

#include <gtest/gtest.h>

namespace zerocc {
namespace {

using kernels::WorkKind;
using sched::Stream;
using zero::CollectiveKind;

const CostModel kCosts{.rates = {.matmulF32 = 10,
                                 .matmulHalf = 100,
                                 .attentionF32 = 5,
                                 .attentionHalf = 50,
                                 .memoryBandwidth = 20,
                                 .launchSeconds = 0.5,
                                 .intraNodeBandwidth = 100,
                                 .intraNodeLatency = 1,
                                 .interNodeBandwidth = 10,
                                 .interNodeLatency = 3},
                       .ranksPerNode = 4};

void expectTime(TransferTime time, double withinNode, double betweenNodes, double latency) {
  EXPECT_DOUBLE_EQ(time.withinNode, withinNode);
  EXPECT_DOUBLE_EQ(time.betweenNodes, betweenNodes);
  EXPECT_DOUBLE_EQ(time.latency, latency);
}

TEST(CostModel, KernelPaysForLaunchArithmeticAndBytes) {
  auto seconds = [](WorkKind kind, bool half) {
    return kCosts.seconds({.kind = kind, .flops = 200, .bytes = 60, .half = half});
  };
  EXPECT_DOUBLE_EQ(seconds(WorkKind::Matmul, false), 0.5 + 20 + 3);
  EXPECT_DOUBLE_EQ(seconds(WorkKind::Matmul, true), 0.5 + 2 + 3);
  EXPECT_DOUBLE_EQ(seconds(WorkKind::Attention, false), 0.5 + 40 + 3);
  EXPECT_DOUBLE_EQ(seconds(WorkKind::Attention, true), 0.5 + 4 + 3);
}

TEST(CostModel, TiledAttentionHasItsOwnRateAndPaysForDropout) {
  CostModel costs{.rates = {.attentionHalf = 50, .attentionTiled = 20}};
  EXPECT_DOUBLE_EQ(costs.seconds({.kind = WorkKind::Attention,
                                  .flops = 200,
                                  .half = true,
                                  .tiled = true,
                                  .overheadFlops = 100}),
                   15);
}

/// A matmul's time on 100 multiprocessors, over that of its flops alone.
double slowdownOf(kernels::MatmulShape shape, double startDepth = 0) {
  CostModel costs{.rates = {.multiprocessors = 100, .matmulStartDepth = startDepth}};
  double flops = 2.0 * shape.batch * shape.m * shape.n * shape.k;
  return costs.seconds({.kind = WorkKind::Matmul, .flops = flops, .shape = shape}) / flops;
}

TEST(CostModel, AMatmulPaysForWholeTilesAndWholeWaves) {
  EXPECT_DOUBLE_EQ(slowdownOf({1, 2560, 1280, 128}), 1);
  EXPECT_GT(slowdownOf({1, 2561, 1280, 128}), 1.3) << "one row more takes another wave";
  EXPECT_LT(slowdownOf({1, 25601, 1280, 128}), 1.11) << "which is little among many";
  EXPECT_GT(slowdownOf({1, 25600, 8, 128}), 8) << "a thin result fills little of its tiles";
}

TEST(CostModel, FewTilesGainFromABatchOrFromSplittingTheDepth) {
  double alone = slowdownOf({1, 256, 256, 256});
  EXPECT_LT(slowdownOf({50, 256, 256, 256}), alone / 5);
  EXPECT_LT(slowdownOf({1, 256, 256, 8192}), alone / 3);
}

TEST(CostModel, AShallowMatmulPaysMostForStartingItsTiles) {
  EXPECT_DOUBLE_EQ(slowdownOf({1, 2560, 1280, 32}, /*startDepth=*/32), 2);
  EXPECT_DOUBLE_EQ(slowdownOf({1, 2560, 1280, 3200}, /*startDepth=*/32), 1.01);
}

TEST(CostModel, CollectivesWithinANode) {
  expectTime(kCosts.collective(CollectiveKind::AllReduce, 800, {.size = 1}), 0, 0, 0);
  for (CollectiveKind kind :
       {CollectiveKind::AllGather, CollectiveKind::ReduceScatter, CollectiveKind::AllToAll})
    expectTime(kCosts.collective(kind, 800, {.size = 4}), 6, 0, 1);
  expectTime(kCosts.collective(CollectiveKind::AllReduce, 800, {.size = 4}), 12, 0, 1);
}

TEST(CostModel, NodesShareTheirLink) {
  // Four nodes: three quarters of the buffer cross, once for a ring and once a rank otherwise.
  TransferTime ring = kCosts.collective(CollectiveKind::AllGather, 1600, {.size = 16});
  expectTime(ring, 15, 120, 1 + 2 * 3);
  EXPECT_DOUBLE_EQ(ring.seconds(), 127);
  expectTime(kCosts.collective(CollectiveKind::AllToAll, 1600, {.size = 16}), 3, 480, 7);
  // Four rings, each with one rank in every node.
  expectTime(kCosts.collective(CollectiveKind::AllGather, 1600, {.stride = 4, .size = 4}), 0, 480,
             7);
}

TEST(CostModel, ExchangePaysForTheLinksThatItUses) {
  expectTime(kCosts.exchange(200, 0), 2, 0, 1);
  expectTime(kCosts.exchange(200, 50), 2, 5, 4);
}

TEST(Clocks, TransfersQueueAndSlowComputeWhileTheyRun) {
  Clocks clocks({.overlapPenalty = 0.25});
  clocks.compute(1);
  EXPECT_DOUBLE_EQ(clocks.transfer(Stream::Collectives, 4), 5);
  EXPECT_DOUBLE_EQ(clocks.transfer(Stream::Collectives, 2), 7);
  clocks.compute(2);
  EXPECT_DOUBLE_EQ(clocks.now(), 3.5);
  clocks.await(5);
  EXPECT_DOUBLE_EQ(clocks.exposed(), 1.5);
  clocks.compute(10);
  EXPECT_DOUBLE_EQ(clocks.now(), 15.5);
  clocks.await(7);
  EXPECT_DOUBLE_EQ(clocks.exposed(), 1.5);
}

TEST(Clocks, StreamsRunBesideEachOtherUnlessOneWaits) {
  Clocks clocks({});
  EXPECT_DOUBLE_EQ(clocks.transfer(Stream::CopiesIn, 4), 4);
  EXPECT_DOUBLE_EQ(clocks.transfer(Stream::Collectives, 3), 3);

  clocks.await(4, Stream::CopiesOut);
  EXPECT_DOUBLE_EQ(clocks.transfer(Stream::CopiesOut, 1), 5);
  EXPECT_DOUBLE_EQ(clocks.exposed(), 0);

  clocks.awaitAll();
  EXPECT_DOUBLE_EQ(clocks.now(), 5);
}

TEST(Clocks, NothingOverlapsAtFullPenalty) {
  Clocks clocks({.overlapPenalty = 1});
  clocks.transfer(Stream::Collectives, 4);
  clocks.compute(2);
  EXPECT_DOUBLE_EQ(clocks.now(), 6);
  EXPECT_DOUBLE_EQ(clocks.exposed(), 4);
}

} // namespace
} // namespace zerocc
