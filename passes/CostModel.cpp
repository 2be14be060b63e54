// The time of a kernel and of a transfer, from the hardware's rates.

#include "passes/CostModel.h"

#include <cmath>

using namespace zerocc;
using zero::CollectiveKind;

static double rateOf(const kernels::Work &work, const Rates &rates, kernels::Target target) {
  // As between the best rates that have been measured on an H100.
  constexpr double kAssumedFp8Gain = 1.75;
  if (work.fp8 && target == kernels::Target::Cuda)
    return rates.matmulFp8 > 0 ? rates.matmulFp8 : kAssumedFp8Gain * rates.matmulHalf;

  // Both of zerocc's kernels use `mma.sync`, and a matmul has no softmax between its products.
  constexpr double kMatmulOverAttention = 1.5;
  if (work.kind == kernels::WorkKind::Matmul && work.half && work.tiled)
    return std::min(rates.matmulHalf, kMatmulOverAttention * rates.attentionTiled);

  if (work.kind != kernels::WorkKind::Attention)
    return work.half ? rates.matmulHalf : rates.matmulF32;
  if (!work.half)
    return rates.attentionF32;
  return work.tiled ? rates.attentionTiled : rates.attentionHalf;
}

double CostModel::seconds(const kernels::Work &work) const {
  double flops = work.flops + work.overheadFlops;
  if (work.shape.batch > 0) {
    MatmulLoad load = loadOf(work.shape, rates.multiprocessors);
    flops = load.flops + rates.matmulStartDepth * load.flopsPerStartDepth;
  }
  return rates.launchSeconds + flops / rateOf(work, rates, target) +
         work.bytes / rates.memoryBandwidth;
}

/// An all-reduce is a reduce-scatter and then an all-gather.
static int passesOver(CollectiveKind kind) { return kind == CollectiveKind::AllReduce ? 2 : 1; }

int64_t zerocc::sentBytes(CollectiveKind kind, int64_t wholeBytes, int64_t ranks) {
  return passesOver(kind) * wholeBytes * (ranks - 1) / ranks;
}

TransferTime CostModel::collective(CollectiveKind kind, double wholeBytes,
                                   zero::RankGroup group) const {
  if (group.size == 1)
    return {};

  double ranks = group.size, bytes = wholeBytes * passesOver(kind);
  double ranksInNode = std::clamp<int64_t>(ranksPerNode / group.stride, 1, group.size);
  double nodes = ranks / ranksInNode;

  // A ring crosses a node's link once for each group that has ranks there; in an all-to-all every
  // rank sends its own parts across.
  bool isRing = kind != CollectiveKind::AllToAll;
  double crossings = isRing ? ranksPerNode / ranksInNode : ranksPerNode;
  double shareWithinNode = ((isRing ? ranks : ranksInNode) - 1) / ranks;

  return {.withinNode = ranksInNode > 1 ? bytes * shareWithinNode / rates.intraNodeBandwidth : 0,
          .betweenNodes = crossings * bytes * (nodes - 1) / nodes / rates.interNodeBandwidth,
          .latency = rates.intraNodeLatency + rates.interNodeLatency * std::log2(nodes)};
}

TransferTime CostModel::exchange(double rankBytes, double nodeBytes) const {
  return {.withinNode = rankBytes / rates.intraNodeBandwidth,
          .betweenNodes = nodeBytes / rates.interNodeBandwidth,
          .latency = rates.intraNodeLatency + (nodeBytes > 0 ? rates.interNodeLatency : 0)};
}
