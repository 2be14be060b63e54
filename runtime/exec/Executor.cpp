// Prepares the ops of a plan's entry points as tasks, and issues them to streams.

#include "runtime/exec/Executor.h"

#include "runtime/profile/Describe.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

namespace zerocc::runtime {
namespace {

template <typename T, typename... Choices>
constexpr bool kIsOneOf = (std::is_same_v<T, Choices> || ...);

Task inOrder(std::vector<Task> tasks) {
  return [tasks = std::move(tasks)] {
    for (const Task &task : tasks)
      task();
  };
}

/// A task that issues `prepare(0)` the first time, then `prepare(1)`, and so on round and round.
Task inTurn(int64_t trips, const std::function<Task(int64_t)> &prepare) {
  std::vector<Task> tasks;
  tasks.reserve(trips);
  for (int64_t trip = 0; trip < trips; ++trip)
    tasks.push_back(prepare(trip));
  return [tasks = std::move(tasks), next = size_t{0}]() mutable {
    tasks[next]();
    next = (next + 1) % tasks.size();
  };
}

bool differsByTrip(const plan::Copy &copy, int64_t trips) {
  return trips > 1 && copy.source_stride() > 0 && plan::byteCount(copy.source()) > 0;
}

/// No op writes the batch, so a trip may read it early.
bool isInBatch(const plan::Plan &plan, const plan::Span &span) {
  return std::ranges::any_of(plan::items(plan.inputs()), [&](const plan::Input *input) {
    return span.place() == plan::Place::Device && plan::byteCount(input->span()) > 0 &&
           span.offset() >= input->span()->offset() &&
           span.offset() < input->span()->offset() + input->span()->bytes();
  });
}

/// It looks at the ops of all ranks, since they must agree.
bool canCapture(const plan::Plan &plan, const plan::Section &section) {
  return std::ranges::none_of(plan::items(section.ops()), [&](const plan::Op *op) {
    const plan::Copy *copy = op->command_as_Copy();
    return plan::blocksHost(*op) ||
           (copy && differsByTrip(*copy, section.trips()) && !isInBatch(plan, *copy->source()));
  });
}

std::string nameOf(const plan::Plan &plan, const plan::Op &op) {
  std::string_view layer = plan::text(op.name());
  return fmt::format("{} {}{}{}", plan::EnumNamePhase(op.phase()), layer, layer.empty() ? "" : " ",
                     report::describe(plan, op).kind);
}

} // namespace

const Program &shortestFor(std::span<const Program> programs, int64_t tokens) {
  const Program *shortest = &programs.front();
  for (const Program &program : programs)
    if (tokens <= program.rowLength() && program.rowLength() < shortest->rowLength())
      shortest = &program;
  return *shortest;
}

Executor::Executor(const plan::Plan &plan, Device &device, Communicator &communicator,
                   const Arena &arena, SaveHandler save)
    : plan(plan), device(device), communicator(communicator),
      operands(plan, arena, communicator.rank()), save(std::move(save)) {
  for (Stream stream = 0; stream < plan::streamCount(plan); ++stream)
    streamEvents.push_back(device.createEvent(false));
}

std::vector<Program> Executor::prepareEachLength(std::string_view name) {
  std::vector<Program> programs;
  for (const plan::Entry *entry : plan::findEntries(plan, name))
    programs.push_back(prepare(entry));
  return programs;
}

Program Executor::prepareEntry(const plan::Entry *entry, bool captures, Profile *profile) {
  if (entry == nullptr)
    return {};
  while (planEvents.size() < entry->events())
    planEvents.push_back(device.createEvent(false));

  std::vector<Task> loops;
  for (const plan::Section *section : plan::items(entry->sections())) {
    if (section->trips() == 0)
      continue;
    // Profilers show a section under this name, which users' scripts may look for.
    Task trip = device.named(fmt::format("segment {}", loops.size()),
                             prepareTrip(*section, captures, profile));
    loops.emplace_back([trip = std::move(trip), trips = section->trips()] {
      for (int64_t done = 0; done < trips; ++done)
        trip();
    });
  }
  return {device.named(std::string(plan::text(entry->name())), inOrder(std::move(loops))),
          plan::rowLength(plan, *entry), labels};
}

Task Executor::prepareTrip(const plan::Section &section, bool captures, Profile *profile) {
  Trip trip{.count = section.trips(), .isCaptured = captures && canCapture(plan, section)};
  std::set<Stream> sideStreams;
  for (const plan::Op *op : plan::items(section.ops()))
    sideStreams.insert(op->stream());
  sideStreams.erase(0);

  for (Stream stream : sideStreams)
    addDependency(trip, 0, stream);
  for (const plan::Op *op : plan::items(section.ops())) {
    if (op->rank() >= 0 && op->rank() != communicator.rank())
      continue;
    Task task = device.named(nameOf(plan, *op), prepareOp(*op, trip));
    if (op->needs_labels() > 0)
      task = [labels = labels, needed = op->needs_labels(), task = std::move(task)] {
        if (*labels > needed)
          task();
      };
    trip.body.push_back(profile ? profile->timed(*op, std::move(task)) : std::move(task));
  }
  for (Stream stream : sideStreams)
    addDependency(trip, stream, 0);
  if (profile)
    profile->time(section, trip.body);

  Task body = inOrder(std::move(trip.body));
  if (!trip.isCaptured)
    return body;
  return inOrder({inOrder(std::move(trip.before)), captureEachWay(section, body),
                  inOrder(std::move(trip.after))});
}

/// A capture replays the ops that it first ran, so each set of them gets its own.
Task Executor::captureEachWay(const plan::Section &section, const Task &body) {
  // By the most labels with which it is taken.
  std::map<int64_t, Task> captures{{Program::kAllLabels, {}}};
  for (const plan::Op *op : plan::items(section.ops()))
    if (op->needs_labels() > 0)
      captures[op->needs_labels()];

  // A copy of a task is deep, and a body is long.
  auto shared = std::make_shared<Task>(body);
  for (auto &[mostLabels, capture] : captures)
    capture = communicator.capture(device, [shared] { (*shared)(); });
  return [labels = labels, captures = std::move(captures)] {
    captures.lower_bound(*labels)->second();
  };
}

void Executor::addDependency(Trip &trip, Stream first, Stream then) {
  trip.body.push_back(device.prepare(first, RecordArguments{streamEvents[first]}));
  trip.body.push_back(device.prepare(then, WaitArguments{streamEvents[first]}));
}

Task Executor::prepareOp(const plan::Op &op, Trip &trip) {
  Stream stream = op.stream();
  Task task;
  plan::visitCommand(op, [&]<typename Command>(const Command &command) {
    if constexpr (std::is_same_v<Command, plan::Record>) {
      task = device.prepare(stream, RecordArguments{planEvents[command.event()]});
    } else if constexpr (std::is_same_v<Command, plan::Wait>) {
      task = device.prepare(stream, WaitArguments{planEvents[command.event()]});
    } else if constexpr (kIsOneOf<Command, plan::Collective, plan::Exchange>) {
      task = communicator.prepare(stream, operands.of(command));
    } else if constexpr (std::is_same_v<Command, plan::Copy>) {
      task = prepareCopy(stream, command, trip);
    } else if constexpr (std::is_same_v<Command, plan::RecordLoss>) {
      task = prepareLoss(stream, command, trip);
    } else if constexpr (std::is_same_v<Command, plan::Update>) {
      kernels::UpdateArguments update = operands.of(command);
      task = device.prepare(
          stream, op.place() == plan::Place::Host ? Work(HostUpdateArguments{update}) : update);
    } else if constexpr (std::is_same_v<Command, plan::Save>) {
      task = prepareSave(op);
    } else {
      task = device.prepare(stream, operands.of(command));
    }
  });
  return task;
}

Task Executor::prepareCopy(Stream stream, const plan::Copy &copy, Trip &trip) {
  if (!differsByTrip(copy, trip.count))
    return device.prepare(stream, operands.of(copy, 0));
  if (!trip.isCaptured)
    return inTurn(trip.count,
                  [&](int64_t index) { return device.prepare(stream, operands.of(copy, index)); });

  auto inTrip = [&](int64_t index) { return std::get<CopyArguments>(operands.of(copy, index)); };
  CopyArguments first = inTrip(0);
  std::byte *held = device.allocate(first.bytes);
  trip.before.push_back(inTurn(trip.count, [&](int64_t index) {
    return device.prepare(0, CopyArguments{inTrip(index).source, held, first.bytes});
  }));
  return device.prepare(stream, CopyArguments{held, first.destination, first.bytes});
}

// The statistics are read only after the last micro-batch, so a trip may write them late.
Task Executor::prepareLoss(Stream stream, const plan::RecordLoss &loss, Trip &trip) {
  if (trip.count == 1 || !trip.isCaptured)
    return inTurn(trip.count,
                  [&](int64_t index) { return device.prepare(stream, operands.of(loss, index)); });

  std::vector<Task> copies;
  auto hold = [&]<typename T>(const T *&operand, int64_t count) {
    if (count == 0)
      return;
    std::byte *copy = device.allocate(count * sizeof(T));
    copies.push_back(device.prepare(stream, CopyArguments{operand, copy, count * sizeof(T)}));
    operand = reinterpret_cast<const T *>(copy);
  };

  kernels::RecordLossArguments held = operands.of(loss, 0);
  hold(held.sum, 1);
  hold(held.count, 1);
  hold(held.routing, held.loads > 0 ? held.loads + 1 : 0);
  hold(held.scores, held.scoredRows);

  trip.after.push_back(inTurn(trip.count, [&](int64_t index) {
    kernels::RecordLossArguments late = held;
    late.microBatch += index;
    return device.prepare(0, late);
  }));
  return inOrder(std::move(copies));
}

Task Executor::prepareSave(const plan::Op &op) {
  Event reached = streamEvents[op.stream()];
  return [this, &op, reached, record = device.prepare(op.stream(), RecordArguments{reached})] {
    record();
    device.await(reached);
    save(op);
  };
}

} // namespace zerocc::runtime
