// Sums up a plan's collectives, traffic and waits for the host.

#include "tools/dump/Summary.h"

#include "runtime/formats/Mesh.h"

namespace zerocc::report {
namespace {

using plan::CollectiveKind;

uint64_t sentBy(int rank, const plan::Transfer &transfer) {
  return plan::sentBytes(rank, transfer.sender(), transfer.receiver(), transfer.source().bytes());
}

/// Only in exchanges do ranks send different amounts.
int busiestRank(const plan::Plan &plan, const plan::Entry *step) {
  std::vector<uint64_t> sent(plan.world_size());
  for (auto [op, runs] : opsOf(step))
    if (const plan::Exchange *exchange = op->command_as_Exchange())
      for (const plan::Transfer *transfer : plan::items(exchange->transfers()))
        sent[transfer->sender()] += runs * sentBy(transfer->sender(), *transfer);
  return static_cast<int>(std::ranges::max_element(sent) - sent.begin());
}

int64_t hostSyncs(const plan::Plan &plan) {
  // KTO's host reads the scores of the mismatched rows before each step.
  int64_t onAll = plan.training()->objective() == plan::Objective::Kto ? 1 : 0;
  std::vector<int64_t> onOne(plan.world_size());
  for (auto [op, runs] : stepOps(plan))
    if (plan::blocksHost(*op))
      (op->rank() < 0 ? onAll : onOne[op->rank()]) += runs;
  return onAll + std::ranges::max(onOne);
}

std::vector<CollectiveUse> collectives(const plan::Plan &plan, const plan::Entry *step) {
  auto names = [&](const flatbuffers::Vector<uint32_t> *parameters) {
    std::vector<std::string_view> tensors;
    for (uint32_t index : plan::items(parameters))
      tensors.push_back(plan::text(plan.parameters()->Get(index)->name()));
    return tensors;
  };
  int rank = busiestRank(plan, step);
  std::vector<CollectiveUse> uses;
  for (auto [op, runs] : opsOf(step)) {
    plan::Group group(1, plan.world_size());
    if (const plan::Collective *collective = op->command_as_Collective()) {
      group = plan::groupOrAlone(collective->group());
      uses.push_back(
          {collective->kind(), op->phase(), collective->type(), group.size(),
           plan::sentBytes(collective->kind(), plan::wholeBytes(*collective), group.size()), runs,
           names(collective->parameters())});
    } else if (const plan::Exchange *exchange = op->command_as_Exchange()) {
      uint64_t sent = 0;
      for (const plan::Transfer *transfer : plan::items(exchange->transfers()))
        sent += sentBy(rank, *transfer);
      uses.push_back({CollectiveKind::AllToAll, op->phase(), exchange->type(), group.size(), sent,
                      runs, names(exchange->parameters())});
    } else {
      continue;
    }

    CollectiveUse &use = uses.back();
    use.axes = plan::axesOf(plan, group);
    // What the update sends without parameters is the step's statistics.
    if (use.tensors.empty() && use.phase != plan::Phase::Update)
      use.activation = plan::text(op->name());
  }
  return uses;
}

plan::Traffic trafficOf(const std::vector<CollectiveUse> &uses) {
  plan::Traffic traffic;
  for (const CollectiveUse &use : uses) {
    traffic.collectives += use.runs;
    traffic.sentBytes += use.runs * use.sentBytes;
  }
  return traffic;
}

} // namespace

Summary summarize(const plan::Plan &plan) {
  Summary summary{.node = nodeTraffic(plan),
                  .offload = offloadTraffic(plan),
                  .savings = savings(plan),
                  .hostSyncs = hostSyncs(plan),
                  .collectives = collectives(plan, plan::findEntry(plan, "step"))};
  for (const plan::Parameter *parameter : plan::items(plan.parameters())) {
    int64_t elements = plan::elementCount(*parameter), chosen = parameter->chosen();
    summary.parameters += elements;
    summary.activeParameters +=
        chosen > 0 ? elements / parameter->shape()->Get(0) * chosen : elements;
    if (parameter->trainable())
      summary.trainableParameters += elements;
  }
  summary.traffic = trafficOf(summary.collectives);
  for (const plan::Entry *step : plan::findEntries(plan, "step"))
    summary.rowLengths.push_back(
        {plan::rowLength(plan, *step), trafficOf(collectives(plan, step))});
  return summary;
}

} // namespace zerocc::report
