// Writes timelines as a trace for viewers, and reads a profile back from one.

#include "runtime/profile/Trace.h"

#include "runtime/base/Error.h"
#include "runtime/base/Json.h"
#include "runtime/profile/Wording.h"

#include <fmt/format.h>

#include <cmath>
#include <map>

namespace zerocc::report {
namespace {

constexpr int kTraceVersion = 1;
constexpr int kPredictedProcess = 1, kMeasuredProcess = 2;
constexpr int kLoopThread = 1, kFirstStreamThread = 2;
/// Viewers take a thread's number to be unique over all processes.
constexpr int kThreadsPerProcess = 1000;
constexpr double kMicroseconds = 1e6;

/// Viewers count whole nanoseconds.
double microseconds(double seconds) { return std::round(seconds * 1e9) / 1e3; }

class ProcessWriter {
public:
  ProcessWriter(const plan::Plan &plan, const Timeline &timeline, std::vector<std::string> &events)
      : plan(plan), timeline(timeline), events(events),
        process(timeline.measuredSteps > 0 ? kMeasuredProcess : kPredictedProcess) {}

  void write() {
    add("M", "process_name", kLoopThread, "", {{"name", title(plan, timeline)}});
    add("M", "thread_name", kLoopThread, "", {{"name", "loops"}});
    for (int stream = 0; stream < plan::streamCount(plan); ++stream)
      add("M", "thread_name", kFirstStreamThread + stream, "",
          {{"name", streamName(plan, stream)}});
    double start = 0;
    for (const Loop &loop : timeline.loops) {
      writeLoop(loop, start);
      start += loop.tripSeconds * loop.trips();
    }
  }

private:
  void writeLoop(const Loop &loop, double start) {
    addSlice("trip", title(loop), kLoopThread, start, loop.tripSeconds, {{"trips", loop.trips()}});
    for (const TimedOp &timed : loop.ops) {
      addSlice("op", timed.what.kind, kFirstStreamThread + timed.op->stream(), start + timed.start,
               timed.seconds,
               {{"layer", plan::text(timed.op->name())},
                {"phase", phaseName(timed.op->phase())},
                {"detail", timed.what.detail}});
      addMemory(start + timed.start, timed.liveBytes);
    }
    if (int64_t rest = loop.trips() - 1; rest > 0)
      addSlice("repeat", counted(rest, "more trip"), kLoopThread, start + loop.tripSeconds,
               rest * loop.tripSeconds, {});
  }

  void addSlice(std::string_view category, std::string_view name, int thread, double start,
                double seconds, const json::object &arguments) {
    // Perfetto drops a slice that overlaps the one before, if only by rounding.
    double &end = threadEnds[thread], begin = std::max(microseconds(start), end);
    end = std::max(microseconds(start + seconds), begin);
    add("X", name, thread,
        fmt::format(R"("cat":"{}","ts":{:.3f},"dur":{:.3f},)", category, begin, end - begin),
        arguments);
  }

  void addMemory(double time, const std::vector<uint64_t> &live) {
    if (live.empty() || live == lastLive)
      return;
    lastLive = live;
    json::object kinds;
    for (uint32_t kind = 0; kind < live.size(); ++kind)
      kinds[plan::text(plan.memory()->kinds()->Get(kind))] = live[kind];
    add("C", "planned bytes", kLoopThread, fmt::format(R"("ts":{:.3f},)", microseconds(time)),
        kinds);
  }

  void add(std::string_view type, std::string_view name, int thread, std::string_view fields,
           const json::object &arguments) {
    events.push_back(fmt::format(R"({{"ph":"{}","name":{},"pid":{},"tid":{},{}"args":{}}})", type,
                                 json::serialize(json::string_view(name)), process,
                                 process * kThreadsPerProcess + thread, fields,
                                 json::serialize(arguments)));
  }

  const plan::Plan &plan;
  const Timeline &timeline;
  std::vector<std::string> &events;
  int process;
  std::map<int, double> threadEnds;
  std::vector<uint64_t> lastLive;
};

/// Takes the measured slices in the order of their writing: each trip, then its ops.
class ProfileReader {
public:
  explicit ProfileReader(const std::filesystem::path &path)
      : path(path), trace(readJsonObject(path)) {}

  Timeline read(const plan::Plan &plan) {
    const json::value &metadata = field(trace, "otherData");
    if (double version = number(metadata, "zerocc_trace_version"); version != kTraceVersion)
      fail("{}: the profile has version {}, and this zerocc reads {}; use the zerocc that compiled "
           "the binary",
           path.string(), version, kTraceVersion);
    if (field(metadata, "plan_hash") != json::value(stepHash(plan)))
      fail("{}: is the profile of another plan; name the binary that wrote it, or run this one "
           "with --profile",
           path.string());
    Timeline timeline = predictedTimeline(plan);
    timeline.stepSeconds = number(metadata, "measured_step_seconds");
    timeline.measuredSteps = static_cast<int64_t>(number(metadata, "measured_steps"));
    require(timeline.measuredSteps > 0, "measured_steps");

    for (Loop &loop : timeline.loops) {
      const json::value &trip = nextSlice("trip");
      loop.tripSeconds = number(trip, "dur") / kMicroseconds;
      for (TimedOp &timed : loop.ops) {
        const json::value &slice = nextSlice("op");
        require(field(slice, "name") == json::value(timed.what.kind), "name");
        timed.start = (number(slice, "ts") - number(trip, "ts")) / kMicroseconds;
        timed.seconds = number(slice, "dur") / kMicroseconds;
      }
    }
    return timeline;
  }

private:
  void require(bool holds, std::string_view key) const {
    if (!holds)
      fail("{}: is not a whole profile, since '{}' is missing or wrong; name a file that a "
           "training binary's --profile wrote",
           path.string(), key);
  }

  const json::value &field(const json::value &parent, std::string_view key) const {
    require(parent.is_object() && parent.get_object().contains(key), key);
    return parent.at(key);
  }

  double number(const json::value &parent, std::string_view key) const {
    constexpr double kMost = 1e15;
    const json::value &value = field(parent, key);
    double result = value.is_number() ? value.to_number<double>() : -1;
    require(result >= 0 && result <= kMost, key);
    return result;
  }

  const json::value &nextSlice(const char *category) {
    const json::array *events = field(trace, "traceEvents").if_array();
    while (true) {
      require(events != nullptr && next < events->size(), "traceEvents");
      const json::value &event = (*events)[next++];
      if (field(event, "ph") == "X" && field(event, "pid") == kMeasuredProcess &&
          field(event, "cat") != "repeat") {
        require(field(event, "cat") == category, "cat");
        return event;
      }
    }
  }

  std::filesystem::path path;
  json::value trace;
  size_t next = 0;
};

} // namespace

std::string formatTrace(const plan::Plan &plan, std::span<const Timeline> timelines) {
  json::object metadata{{"zerocc_trace_version", kTraceVersion}, {"plan_hash", stepHash(plan)}};
  std::vector<std::string> events;
  for (const Timeline &timeline : timelines) {
    ProcessWriter(plan, timeline, events).write();
    if (timeline.measuredSteps > 0) {
      metadata["measured_steps"] = timeline.measuredSteps;
      metadata["measured_step_seconds"] = timeline.stepSeconds;
    } else {
      metadata["predicted_step_seconds"] = timeline.stepSeconds;
    }
  }
  return fmt::format("{{\"traceEvents\":[\n{}\n],\n\"otherData\":{}}}\n", fmt::join(events, ",\n"),
                     json::serialize(metadata));
}

Timeline readProfile(const plan::Plan &plan, const std::filesystem::path &path) {
  return ProfileReader(path).read(plan);
}

} // namespace zerocc::report
