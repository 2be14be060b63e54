// Replays a plan's entries on any device.

#ifndef ZEROCC_RUNTIME_EXEC_EXECUTOR_H
#define ZEROCC_RUNTIME_EXEC_EXECUTOR_H

#include "runtime/Communicator.h"
#include "runtime/exec/Operands.h"
#include "runtime/exec/Profile.h"

#include <limits>

namespace zerocc::runtime {

/// An entry, prepared for one rank.
class Program {
public:
  static constexpr int64_t kAllLabels = std::numeric_limits<int64_t>::max();

  Program() = default;
  /// `task` reads `labels`, to leave out the ops that need more.
  Program(Task task, int64_t rowLength, std::shared_ptr<int64_t> labels)
      : task(std::move(task)), length(rowLength), labels(std::move(labels)) {}

  /// The tokens in each row of the batch that it takes.
  int64_t rowLength() const { return length; }

  /// Issues every op, after all that stream 0 holds so far. Whatever stream 0 is given next follows
  /// them all. Only a Save waits for the device.
  ///
  /// No micro-batch may have more than `mostLabels` labels. All ranks give the same number.
  void issue(int64_t mostLabels = kAllLabels) const {
    *labels = mostLabels;
    task();
  }

private:
  Task task = [] {};
  int64_t length = 0;
  std::shared_ptr<int64_t> labels = std::make_shared<int64_t>();
};

/// The program that pads rows of `tokens` the least. The first must hold any row.
const Program &shortestFor(std::span<const Program> programs, int64_t tokens);

class Executor {
public:
  using SaveHandler = std::function<void(const plan::Op &)>;

  /// `save` is given each Save op that this rank runs. The executor outlives its programs.
  Executor(const plan::Plan &plan, Device &device, Communicator &communicator, const Arena &arena,
           SaveHandler save);

  /// For an entry that runs often: the device may capture its sections.
  Program prepare(const plan::Entry *entry, Profile *profile = nullptr) {
    return prepareEntry(entry, /*captures=*/true, profile);
  }
  /// The same at each of the entry's row lengths.
  std::vector<Program> prepareEachLength(std::string_view name);
  Program prepareForOneRun(const plan::Entry *entry) {
    return prepareEntry(entry, /*captures=*/false, nullptr);
  }

private:
  /// One trip of a section. A captured body cannot tell one trip from the next, so what differs
  /// between them runs before or after it, on stream 0, and meets it in a buffer of its own.
  struct Trip {
    int64_t count;
    bool isCaptured;
    std::vector<Task> before, body, after;
  };

  /// No entry gives a program that does nothing.
  Program prepareEntry(const plan::Entry *entry, bool captures, Profile *profile);
  Task prepareTrip(const plan::Section &section, bool captures, Profile *profile);
  Task captureEachWay(const plan::Section &section, const Task &body);
  Task prepareOp(const plan::Op &op, Trip &trip);
  Task prepareCopy(Stream stream, const plan::Copy &copy, Trip &trip);
  Task prepareLoss(Stream stream, const plan::RecordLoss &loss, Trip &trip);
  Task prepareSave(const plan::Op &op);
  void addDependency(Trip &trip, Stream first, Stream then);

  const plan::Plan &plan;
  Device &device;
  Communicator &communicator;
  Operands operands;
  SaveHandler save;
  std::vector<Event> planEvents, streamEvents;
  /// The most labels in a micro-batch of the program that is being issued.
  std::shared_ptr<int64_t> labels = std::make_shared<int64_t>();
};

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_EXEC_EXECUTOR_H
