// Puts timing events round ops, and collects their times after a step.

#include "runtime/exec/Profile.h"

#include <cmath>

namespace zerocc::runtime {

Profile::Profile(const plan::Plan &plan, Device &device)
    : device(device), mean(report::predictedTimeline(plan)) {}

std::pair<Task, Task> Profile::prepareMarks(const void *subject, Stream stream) {
  Interval interval = intervals[subject] = {device.createEvent(true), device.createEvent(true)};
  return {device.prepare(stream, RecordArguments{interval.begin}),
          device.prepare(stream, RecordArguments{interval.end})};
}

Task Profile::timed(const plan::Op &op, Task task) {
  if (!report::isTimed(op))
    return task;
  return [marks = prepareMarks(&op, op.stream()), task = std::move(task)] {
    marks.first();
    task();
    marks.second();
  };
}

void Profile::time(const plan::Section &section, std::vector<Task> &tasks) {
  auto [begin, end] = prepareMarks(&section, 0);
  tasks.insert(tasks.begin(), std::move(begin));
  tasks.push_back(std::move(end));
}

void Profile::addStep(double seconds) {
  ++mean.measuredSteps;
  auto add = [weight = 1.0 / mean.measuredSteps](double &average, double sample) {
    average = std::lerp(average, sample, weight);
  };
  add(mean.stepSeconds, seconds);
  for (report::Loop &loop : mean.loops) {
    Interval trip = intervals.at(loop.section);
    add(loop.tripSeconds, device.secondsBetween(trip.begin, trip.end));
    for (report::TimedOp &op : loop.ops) {
      Interval interval = intervals.at(op.op);
      add(op.start, device.secondsBetween(trip.begin, interval.begin));
      add(op.seconds, device.secondsBetween(interval.begin, interval.end));
    }
  }
}

} // namespace zerocc::runtime
