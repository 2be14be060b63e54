// Runs the tasks and events of streams, in issue order or a scrambled one.

#include "runtime/cpu/Streams.h"

namespace zerocc::runtime::cpu {

Streams::Streams(int count, std::optional<uint64_t> scramble) : queues(count) {
  if (scramble)
    random.emplace(*scramble);
}

Event Streams::createEvent() {
  events.emplace_back();
  return static_cast<Event>(events.size() - 1);
}

Task Streams::run(Stream stream, Task body) {
  if (!random)
    return body;
  return [this, stream, kept = &bodies.emplace_back(std::move(body))] {
    queues[stream].items.push_back({kept, {}});
  };
}

Task Streams::record(Stream stream, Event event) {
  Task stamp = run(stream, [this, event] { state(event).time = std::chrono::steady_clock::now(); });
  return [this, stream, event, stamp = std::move(stamp)] {
    stamp();
    state(event).latest = {stream, queues[stream].finished + queues[stream].items.size()};
  };
}

Task Streams::wait(Stream stream, Event event) {
  return [this, stream, event] {
    if (random)
      queues[stream].items.push_back({nullptr, state(event).latest});
  };
}

bool Streams::isReady(Stream stream) const {
  return !queues[stream].items.empty() && hasReached(queues[stream].items.front().after);
}

Stream Streams::randomStream() { return static_cast<Stream>((*random)() % queues.size()); }

void Streams::await(Event event) {
  if (hasReached(event))
    return;
  // A race shows when one stream runs far ahead, which a fair coin would hardly ever allow. So a
  // favourite runs whenever it can, and keeps that role for anything from one item to all of them.
  uint64_t tenure = uint64_t{1} << (*random)() % 16;
  Stream favourite = randomStream();
  while (!hasReached(event)) {
    if ((*random)() % tenure == 0)
      favourite = randomStream();
    // The oldest item of all is always ready, since a wait refers to an earlier record.
    Stream stream = favourite;
    while (!isReady(stream))
      stream = randomStream();
    Queue &queue = queues[stream];
    if (const Task *body = queue.items.front().body)
      (*body)();
    queue.items.pop_front();
    ++queue.finished;
  }
}

double Streams::secondsBetween(Event first, Event last) const {
  return std::chrono::duration<double>(state(last).time - state(first).time).count();
}

} // namespace zerocc::runtime::cpu
