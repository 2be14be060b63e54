// Builds the predicted timeline of a plan's step.

#include "runtime/profile/Timeline.h"

#include "runtime/base/Error.h"
#include "runtime/profile/Wording.h"

#include <fmt/format.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include <cmath>
#include <numeric>
#include <set>

namespace zerocc::report {
namespace {

double checked(double seconds) {
  if (!std::isfinite(seconds) || seconds < 0)
    fail("the plan predicts a time of {} seconds; compile it again", seconds);
  return seconds;
}

uint64_t total(const auto &bytes) {
  return std::accumulate(bytes.begin(), bytes.end(), uint64_t{0});
}

Loop predictedLoop(const plan::Plan &plan, const plan::Section &section) {
  Loop loop{&section, checked(section.trip_seconds()), {}};
  size_t kinds = plan::items(plan.memory()->kinds()).size();
  std::vector<uint64_t> fullest;
  for (const plan::Op *op : plan::items(section.ops())) {
    if (auto *live = op->live_bytes();
        live && live->size() == kinds && total(*live) > total(fullest))
      fullest.assign(live->begin(), live->end());
    if (isTimed(*op))
      loop.ops.push_back(
          {op, describe(plan, *op), checked(op->start()), checked(op->seconds()),
           op->stream() == 0 ? std::exchange(fullest, {}) : std::vector<uint64_t>()});
  }
  return loop;
}

} // namespace

bool isTimed(const plan::Op &op) {
  return op.rank() <= 0 && op.command_type() != plan::Command::Record &&
         op.command_type() != plan::Command::Wait;
}

Timeline predictedTimeline(const plan::Plan &plan) {
  Timeline timeline;
  if (plan.prediction())
    timeline.stepSeconds = checked(plan.prediction()->step_seconds());
  const plan::Entry *step = plan::findEntry(plan, "step");
  for (const plan::Section *section : plan::items(step ? step->sections() : nullptr))
    if (section->trips() > 0)
      timeline.loops.push_back(predictedLoop(plan, *section));
  return timeline;
}

std::string stepHash(const plan::Plan &plan) {
  std::string text = fmt::format("{} {} {}\n", EnumNameTarget(plan.target()), plan.world_size(),
                                 plan.ranks_per_node());
  for (const Loop &loop : predictedTimeline(plan).loops) {
    text += fmt::format("{}\n", loop.trips());
    for (const TimedOp &timed : loop.ops)
      text += fmt::format("{} {} {} {} {}\n", timed.op->stream(), timed.what.kind,
                          timed.what.detail, timed.what.bytes, plan::text(timed.op->name()));
  }
  return fmt::format("{:016x}", XXH3_64bits(text.data(), text.size()));
}

std::string title(const plan::Plan &plan, const Timeline &timeline) {
  if (timeline.measuredSteps == 0)
    return fmt::format("predicted for {}", plan::text(plan.hardware()));
  return fmt::format("measured, mean of {}", counted(timeline.measuredSteps, "step"));
}

std::string title(const Loop &loop) {
  std::set<plan::Phase> phases;
  for (const TimedOp &timed : loop.ops)
    phases.insert(timed.op->phase());
  std::vector<std::string_view> names(phases.size());
  std::ranges::transform(phases, names.begin(), phaseName);
  return fmt::format("{}", fmt::join(names, ", "));
}

} // namespace zerocc::report
