// Measures how long each op of a step takes.

#ifndef ZEROCC_RUNTIME_EXEC_PROFILE_H
#define ZEROCC_RUNTIME_EXEC_PROFILE_H

#include "runtime/Device.h"
#include "runtime/profile/Timeline.h"

#include <unordered_map>

namespace zerocc::runtime {

/// Times rank 0's step with a pair of events round each op. Every trip of a loop records the same
/// events, so the last is the one that is measured, and their number does not grow with the trips.
class Profile {
public:
  Profile(const plan::Plan &plan, Device &device);

  Task timed(const plan::Op &op, Task task);
  /// Times the trip that `tasks` issue.
  void time(const plan::Section &section, std::vector<Task> &tasks);

  /// Reads the events of a step that has finished, before the next is issued.
  void addStep(double seconds);

  /// The mean of the steps that were added.
  const report::Timeline &timeline() const { return mean; }

private:
  struct Interval {
    Event begin, end;
  };

  /// The tasks that record the start and the end of `subject`.
  std::pair<Task, Task> prepareMarks(const void *subject, Stream stream);

  Device &device;
  std::unordered_map<const void *, Interval> intervals; // by op or section
  report::Timeline mean;
};

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_EXEC_PROFILE_H
