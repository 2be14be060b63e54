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
