// Models streams and events on the CPU.

#ifndef ZEROCC_RUNTIME_CPU_STREAMS_H
#define ZEROCC_RUNTIME_CPU_STREAMS_H

#include "runtime/Device.h"

#include <chrono>
#include <deque>
#include <optional>
#include <random>

namespace zerocc::runtime::cpu {

/// A rank's streams, all run by the thread that issues to them.
///
/// Issue order is always legal, so a task normally runs as soon as it is issued. With a scramble
/// seed, tasks queue until the host awaits an event, and then run in a random order that only waits
/// constrain. Ranks cannot deadlock on their different orders: a collective blocks only until each
/// peer reaches it, and collectives share one stream.
class Streams {
public:
  Streams(int count, std::optional<uint64_t> scramble);

  Event createEvent();

  Task run(Stream stream, Task body);
  Task record(Stream stream, Event event);
  Task wait(Stream stream, Event event);

  bool hasReached(Event event) const { return hasReached(state(event).latest); }
  void await(Event event);
  double secondsBetween(Event first, Event last) const;

private:
  /// Reached once `stream` has finished that many items.
  struct Position {
    Stream stream = 0;
    uint64_t items = 0;
  };
  struct Item {
    const Task *body; // null in a wait
    Position after;
  };
  struct Queue {
    std::deque<Item> items;
    uint64_t finished = 0;
  };
  struct EventState {
    Position latest;
    std::chrono::steady_clock::time_point time;
  };

  EventState &state(Event event) { return events[static_cast<size_t>(event)]; }
  const EventState &state(Event event) const { return events[static_cast<size_t>(event)]; }
  bool hasReached(Position position) const {
    return queues[position.stream].finished >= position.items;
  }
  bool isReady(Stream stream) const;
  Stream randomStream();

  std::optional<std::mt19937_64> random;
  std::vector<Queue> queues;
  std::vector<EventState> events;
  std::deque<Task> bodies;
};

} // namespace zerocc::runtime::cpu

#endif // ZEROCC_RUNTIME_CPU_STREAMS_H
