// Sends lines of JSON to zerocc_tools/reporting.py: the settings, each entry, and null at the end.

#include "runtime/train/Wandb.h"

#include "runtime/train/Settings.h"

#include <cmath>

namespace zerocc::runtime {

Wandb::Wandb(const Job &job)
    : tool(job.reports.tool, {"--wandb=" + job.flags.reports.runName}, "logging to wandb"),
      epochsAfter(job.epochsAfter()) {
  json::object settings;
  for (const auto &[name, value] : describeSettings(job))
    settings[name] = value;
  tool.writeLine(json::serialize(settings));
}

void Wandb::write(int64_t step, const std::vector<Scalar> &scalars) {
  json::object entry{{"train/global_step", step}, {"train/epoch", epochsAfter(step)}};
  for (const auto &[tag, value] : scalars)
    entry[tag] = std::isfinite(value) ? json::value(value) : nullptr;
  tool.writeLine(json::serialize(entry));
}

void Wandb::finish(double seconds) {
  tool.writeLine("null");
  tool.finish(seconds);
}

} // namespace zerocc::runtime
