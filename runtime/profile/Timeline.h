// When rank 0 runs each op of a step, as predicted or as measured.

#ifndef ZEROCC_RUNTIME_PROFILE_TIMELINE_H
#define ZEROCC_RUNTIME_PROFILE_TIMELINE_H

#include "runtime/profile/Describe.h"

namespace zerocc::report {

struct TimedOp {
  const plan::Op *op;
  Description what;
  /// `start` counts from the start of the trip.
  double start = 0, seconds = 0;
  /// On stream 0: the bytes of each of `Memory.kinds` at the fullest point since that stream's
  /// previous op. Memory is planned in issue order, which only this stream's times follow.
  std::vector<uint64_t> liveBytes;
};

/// A section, of which one trip stands for all.
struct Loop {
  const plan::Section *section;
  double tripSeconds = 0;
  std::vector<TimedOp> ops;

  int64_t trips() const { return section->trips(); }
};

/// All timelines of one plan have the same loops and ops, and refer to that plan.
struct Timeline {
  double stepSeconds = 0;
  /// How many steps the times are the mean of; 0 in a prediction.
  int64_t measuredSteps = 0;
  std::vector<Loop> loops;
};

/// Whether a timeline holds the op: rank 0 runs it, and it does more than order streams.
bool isTimed(const plan::Op &op);

/// Every time is 0 in a plan that has no prediction.
Timeline predictedTimeline(const plan::Plan &plan);

/// Identifies the step's ops, whatever is predicted of them.
std::string stepHash(const plan::Plan &plan);

/// "predicted for h100-sxm" or "measured, mean of 3 steps".
std::string title(const plan::Plan &plan, const Timeline &timeline);

/// The phases of a loop's ops: "forward, backward".
std::string title(const Loop &loop);

} // namespace zerocc::report

#endif // ZEROCC_RUNTIME_PROFILE_TIMELINE_H
