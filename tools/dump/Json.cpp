// Writes a plan's report as JSON.

#include "runtime/base/Json.h"

#include "runtime/formats/Mesh.h"
#include "runtime/profile/Comparison.h"
#include "runtime/profile/Wording.h"
#include "tools/dump/Figures.h"
#include "tools/dump/Report.h"

namespace zerocc::report {
namespace {

constexpr int kJsonVersion = 1;

void addPrediction(json::object &figures, const plan::Plan &plan) {
  const plan::Prediction &prediction = *plan.prediction();
  json::array decisions;
  for (const plan::Decision *decision : plan::items(prediction.decisions()))
    decisions.push_back(json::object{{"subject", plan::text(decision->subject())},
                                     {"choice", plan::text(decision->choice())},
                                     {"reason", plan::text(decision->reason())}});
  figures.insert({{"hardware", plan::text(plan.hardware())},
                  {"predicted_step_seconds", prediction.step_seconds()},
                  {"predicted_exposed_seconds", prediction.exposed_seconds()},
                  {"predicted_tokens_per_second", predictedTokensPerSecond(plan)},
                  {"predicted_mfu", predictedMfu(plan)},
                  {"predicted_compute_bound_seconds", prediction.compute_seconds()},
                  {"predicted_link_bound_seconds", prediction.link_seconds()},
                  {"decisions", std::move(decisions)}});
}

void addProfile(json::object &figures, const plan::Plan &plan, const Timeline &measured) {
  json::array kinds;
  for (const ComparedOps &row : compare(plan, measured).byKind)
    kinds.push_back(json::object{{"kind", row.name},
                                 {"calls_per_step", row.calls},
                                 {"predicted_seconds", row.predicted},
                                 {"measured_seconds", row.measured}});
  figures.insert({{"measured_steps", measured.measuredSteps},
                  {"measured_step_seconds", measured.stepSeconds},
                  {"op_kinds", std::move(kinds)}});
}

json::array listRowLengths(const Summary &summary) {
  json::array list;
  for (auto [tokens, traffic] : summary.rowLengths)
    list.push_back(json::object{{"tokens", tokens},
                                {"collectives_per_step", traffic.collectives},
                                {"sent_bytes_per_step", traffic.sentBytes}});
  return list;
}

json::array listSavings(const Summary &summary) {
  json::array list;
  for (const Saving &saving : summary.savings)
    list.push_back(json::object{
        {"option", saving.option.key}, {"of", saving.resource.key}, {"bytes", saving.bytes}});
  return list;
}

json::array listCollectives(const Summary &summary) {
  json::array collectives;
  for (const CollectiveUse &use : summary.collectives) {
    collectives.push_back(
        json::object{{"kind", kindName(use.kind)},
                     {"phase", phaseName(use.phase)},
                     {"dtype", plan::typeName(use.type)},
                     {"group_size", use.groupSize},
                     {"sent_bytes", use.sentBytes},
                     {"runs_per_step", use.runs},
                     {"tensors", json::array(use.tensors.begin(), use.tensors.end())}});
    if (!use.activation.empty())
      collectives.back().as_object()["activation"] = use.activation;
  }
  return collectives;
}

} // namespace

std::string formatJson(const plan::Plan &plan, const Timeline *measured) {
  Summary summary = summarize(plan);
  const plan::Memory &memory = *plan.memory();
  json::object figures{{"version", kJsonVersion},
                       {"world_size", plan.world_size()},
                       {"stage", plan.training()->stage()},
                       {"parameters", summary.parameters},
                       {"trainable_parameters", summary.trainableParameters},
                       {"active_parameters", summary.activeParameters},
                       {"expert_parallel_size", plan::expertRanks(plan)},
                       {"sequence_parallel_size", plan::sequenceRanks(plan)},
                       {"device_bytes", memory.device_bytes()},
                       {"host_bytes", memory.host_bytes()},
                       {"disk_bytes", memory.disk_bytes()},
                       {"live_bytes_bound", memory.live_bytes_bound()},
                       {"memory_limit_bytes", memory.limit()},
                       {"collectives_per_step", summary.traffic.collectives},
                       {"sent_bytes_per_step", summary.traffic.sentBytes},
                       {"intra_node_bytes_per_step", summary.node.within},
                       {"inter_node_bytes_per_step", summary.node.leaving},
                       {"to_host_bytes_per_step", summary.offload.toHost},
                       {"from_host_bytes_per_step", summary.offload.fromHost},
                       {"to_disk_bytes_per_step", summary.offload.toDisk},
                       {"from_disk_bytes_per_step", summary.offload.fromDisk},
                       {"host_syncs_per_step", summary.hostSyncs}};
  if (hasPrediction(plan))
    addPrediction(figures, plan);
  if (measured != nullptr)
    addProfile(figures, plan, *measured);
  figures["row_lengths"] = listRowLengths(summary);
  figures["savings"] = listSavings(summary);
  figures["collectives"] = listCollectives(summary);
  return json::serialize(figures) + "\n";
}

} // namespace zerocc::report
