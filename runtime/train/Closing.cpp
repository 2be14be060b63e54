// Gathers the ranks' counts, and has rank 0 write them down.

#include "runtime/train/Closing.h"

#include "runtime/base/Format.h"
#include "runtime/formats/Mesh.h"
#include "runtime/train/Results.h"
#include "runtime/train/RunSummary.h"

#include <sys/resource.h>

namespace zerocc::runtime {

void Closing::report() const {
  writeRunSummary();
  reportResults();
}

uint64_t Closing::mostOfAnyRank(uint64_t own) const {
  uint64_t most = 0;
  for (const std::string &theirs : channel.allGather(std::to_string(own)))
    most = std::max<uint64_t>(most, std::stoull(theirs));
  return most;
}

void Closing::writeRunSummary() const {
  json::object counts;
  auto add = [&](const char *name, uint64_t own) { counts[name] = mostOfAnyRank(own); };
  add("collectives_per_step", tally.traffic().collectives);
  add("sent_bytes_per_step", tally.traffic().sentBytes);
  counts["steps_by_row_length"] = parseJson(tally.formatJson(), kSummaryName);
  add("skipped_steps", skippedSteps);
  if (footprint) {
    add("device_bytes_used", footprint->usedBytes);
    add("reserve_bytes", footprint->reserveBytes);
  }
  if (rank != 0)
    return;

  // A run that resumed at its end has counted nothing.
  RunSummary summary(job.output.path());
  if (lastStep > job.stepsDone() || summary.isEmpty())
    summary.setCounts(std::move(counts));
  summary.recordModel(lastStep);
  summary.write();
}

void Closing::reportResults() const {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  uint64_t peak = mostOfAnyRank(footprint ? footprint->usedBytes : usage.ru_maxrss * 1024);
  if (rank != 0)
    return;

  const RunFlags &flags = job.flags;
  bool endsWithBest = flags.checkpoints.endsWithBest && best.evaluation;
  RunTotals totals = writeResults(
      job.output.path(),
      {.steps = lastStep,
       .plannedSteps = job.steps,
       .rowsPerStep = plan::globalBatchRows(job.plan),
       .microBatch = job.plan.training()->micro_batch(),
       .resumedStep = job.stepsDone(),
       .seconds = seconds,
       .loggingSteps = job.interval(flags.loggingSteps),
       .evalSteps = job.interval(flags.evalSteps),
       .saveSteps = job.interval(flags.checkpoints.steps.value_or(0)),
       .epochsAfter = job.epochsAfter(),
       .overwrites = flags.checkpoints.overwrite,
       .plots = job.reports.plots,
       .best = best.evaluation,
       .bestCheckpoint = std::filesystem::exists(best.checkpoint) ? best.checkpoint : "",
       .endsWithBest = endsWithBest});
  plotLosses(job.reports, job.output.path());

  std::string saved = plan::text(job.plan.model()->adapter_config()).empty() ? "model" : "adapter";
  if (endsWithBest)
    saved += fmt::format(" of step {}, with eval loss {:.4f},", best.evaluation->step,
                         best.evaluation->loss);
  fmt::print("trained {} steps in {}, at {:.0f} tokens/s, in at most {} a {}; the {} is in {}\n",
             totals.steps, formatClock(totals.seconds),
             totals.seconds > 0 ? totals.tokens / totals.seconds : 0, formatBytes(peak),
             footprint ? "GPU" : "rank", saved, job.output.path().string());
  std::fflush(stdout);
}

} // namespace zerocc::runtime
