// Works out a report's headline figures, such as throughput, traffic and savings.

#include "tools/dump/Figures.h"

#include "runtime/formats/Mesh.h"
#include "runtime/profile/Wording.h"

#include <fmt/format.h>

#include <cmath>

namespace zerocc::report {
namespace {

std::string rounded(double value) {
  return fmt::format("{}", fmt::group_digits(std::llround(value)));
}

} // namespace

bool hasPrediction(const plan::Plan &plan) {
  return plan.prediction() != nullptr && plan.prediction()->step_seconds() > 0;
}

double predictedTokensPerSecond(const plan::Plan &plan) {
  return plan::globalBatchRows(plan) * plan::rowsPerExample(plan.training()->objective()) *
         plan.training()->row_length() / plan.prediction()->step_seconds();
}

double predictedMfu(const plan::Plan &plan) {
  const plan::Prediction &prediction = *plan.prediction();
  double possible = prediction.peak_flops() * prediction.step_seconds();
  return possible > 0 ? prediction.model_flops() / possible : 0;
}

std::vector<Figure> predictedFigures(const plan::Plan &plan) {
  const plan::Prediction &prediction = *plan.prediction();
  auto partOfStep = [&](const char *label, double seconds) {
    return Figure{label, formatSeconds(seconds),
                  fmt::format("{:.1f}% of the step", 100 * seconds / prediction.step_seconds())};
  };
  double tokens = predictedTokensPerSecond(plan);
  return {{"step time", formatSeconds(prediction.step_seconds())},
          {"tokens a second", rounded(tokens), rounded(tokens / plan.world_size()) + " a rank"},
          {"MFU", fmt::format("{:.1f}%", 100 * predictedMfu(plan)),
           fmt::format("of {:.4g} TFLOP/s", 1e-12 * prediction.peak_flops())},
          partOfStep("exposed communication", prediction.exposed_seconds()),
          partOfStep("compute lower bound", prediction.compute_seconds()),
          partOfStep("link lower bound", prediction.link_seconds())};
}

/// The training type, and whatever is kept in fewer bits.
std::string describeTypes(const plan::Plan &plan) {
  std::vector<std::string> lower;
  if (std::optional<plan::DType> stored = plan::fourBitTypeOf(plan))
    lower.push_back(fmt::format("frozen layers in {}", plan::typeName(*stored)));
  if (plan.training()->fp8())
    lower.emplace_back("layers in FP8");
  if (std::ranges::any_of(plan::items(plan.buckets()), [](const plan::Bucket *bucket) {
        return std::ranges::any_of(plan::items(bucket->moment_types()), plan::isQuantized);
      }))
    lower.emplace_back("moments in 8 bits");

  std::string type(plan::typeName(plan.training()->type()));
  return lower.empty() ? type : fmt::format("{} ({})", type, fmt::join(lower, ", "));
}

std::vector<Figure> jobFigures(const plan::Plan &plan, const Summary &summary) {
  const plan::Training &training = *plan.training();
  bool onCpu = plan.target() == plan::Target::Cpu;
  int sharing = plan::sequenceRanks(plan);
  std::string shorter;
  for (const RowLength &length : summary.rowLengths | std::views::drop(1))
    shorter += fmt::format("{}{}", shorter.empty() ? " (or " : ", ", length.tokens);
  shorter += shorter.empty() ? "" : ")";
  return {
      {"Target", fmt::format("{} ({})", onCpu ? "cpu" : "cuda",
                             plan::text(onCpu ? plan.cpu() : plan.hardware()))},
      {"Ranks", fmt::format("{}, {} a node, at ZeRO stage {}", plan.world_size(),
                            plan.ranks_per_node(), training.stage())},
      {"Parameters", fmt::format("{} in {}, {} trainable{}", fmt::group_digits(summary.parameters),
                                 describeTypes(plan),
                                 summary.trainableParameters == summary.parameters
                                     ? "all"
                                     : rounded(summary.trainableParameters),
                                 summary.activeParameters < summary.parameters
                                     ? fmt::format(", {} active", rounded(summary.activeParameters))
                                     : "")},
      {"Batch",
       fmt::format("{} of {}{} x {} on each {}", counted(plan::rowsInMicroBatch(training), "row"),
                   counted(training.row_length(), "token"), shorter,
                   counted(training.accumulation(), "accumulation step"),
                   sharing > 1 ? fmt::format("group of {} ranks", sharing) : "rank")}};
}

std::vector<Figure> linkFigures(const Summary &summary) {
  std::vector<Figure> figures;
  auto add = [&](const char *link, uint64_t bytes, const char *whose) {
    if (bytes > 0)
      figures.push_back({link, formatBytes(bytes), fmt::format("a step, for each {}", whose)});
  };
  add("within a node", summary.node.within, "node");
  add("between nodes", summary.node.leaving, "node");
  add("to the host", summary.offload.toHost, "rank");
  add("from the host", summary.offload.fromHost, "rank");
  add("to the disk", summary.offload.toDisk, "rank");
  add("from the disk", summary.offload.fromDisk, "rank");
  return figures;
}

std::vector<Figure> savingFigures(const Summary &summary) {
  std::vector<Figure> figures;
  figures.reserve(summary.savings.size());
  for (const Saving &saving : summary.savings)
    figures.push_back({std::string(saving.option.words), formatBytes(saving.bytes),
                       std::string(saving.resource.words)});
  return figures;
}

std::string describeTraffic(const Summary &summary) {
  return fmt::format("{} a step, sending {} from a rank and {} out of a node; {}",
                     counted(summary.traffic.collectives, "collective"),
                     formatBytes(summary.traffic.sentBytes), formatBytes(summary.node.leaving),
                     counted(summary.hostSyncs, "host sync"));
}

} // namespace zerocc::report
