// Works out how a plan's ranks lie along its axes, and which of them share out a batch.

#include "runtime/formats/Mesh.h"

namespace zerocc::plan {
namespace {

/// An axis, with the groups of ranks that differ only along it.
struct Direction {
  AxisKind kind;
  Group group;
};

std::vector<Direction> directionsOf(const Plan &plan) {
  std::vector<Direction> directions;
  uint32_t stride = plan.world_size();
  for (const Axis *axis : items(plan.mesh())) {
    stride /= axis->size();
    directions.push_back({axis->kind(), Group(stride, axis->size())});
  }
  return directions;
}

int ranksAlong(const Plan &plan, AxisKind kind) {
  int ranks = 1;
  for (const Axis *axis : items(plan.mesh()))
    if (axis->kind() == kind)
      ranks *= static_cast<int>(axis->size());
  return ranks;
}

} // namespace

int batchRanks(const Plan &plan) {
  return static_cast<int>(plan.world_size()) / sequenceRanks(plan);
}

int sequenceRanks(const Plan &plan) { return ranksAlong(plan, AxisKind::Sequence); }

int expertRanks(const Plan &plan) { return ranksAlong(plan, AxisKind::Expert); }

int batchIndex(const Plan &plan, int rank) {
  int index = 0;
  for (const auto &[kind, along] : directionsOf(plan))
    if (kind != AxisKind::Sequence)
      index = index * static_cast<int>(along.size()) + indexInGroup(along, rank);
  return index;
}

int64_t globalBatchRows(const Plan &plan) {
  return plan.training()->micro_batch() * plan.training()->accumulation() * batchRanks(plan);
}

std::vector<AxisKind> axesOf(const Plan &plan, Group group) {
  std::vector<AxisKind> axes;
  for (const auto &[kind, along] : directionsOf(plan)) {
    // Rank 0 has index 0 along every axis, and its group stands for all.
    bool differs = false;
    for (int member = 1; !differs && member < static_cast<int>(group.size()); ++member)
      differs = indexInGroup(along, groupMember(group, 0, member)) != 0;
    if (differs)
      axes.push_back(kind);
  }
  return axes;
}

} // namespace zerocc::plan
