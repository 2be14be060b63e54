// Replays an entry point on the arenas' bytes, as a race detector would: each stream has a vector
// clock, and each range of bytes remembers which commands touched it last.

#include "passes/sched/Replay.h"

#include <map>

using namespace mlir;
using namespace zerocc;
using namespace zerocc::sched;

namespace {

/// The last command of one stream that touched some bytes, and its number in that stream.
struct Touch {
  Operation *op = nullptr;
  int64_t number = 0;
};

/// What has happened to a range of bytes.
struct History {
  /// The buffer that they belong to now.
  Operation *buffer = nullptr;
  bool written = false;
  PerStream<Touch> writes, reads;
};

/// The history of an arena. Each entry holds from its address to the next one's.
class ShadowMemory {
public:
  /// The entries that make up these bytes exactly.
  auto range(int64_t begin, int64_t end) {
    auto first = splitAt(begin);
    return llvm::make_second_range(llvm::make_range(first, splitAt(end)));
  }

private:
  std::map<int64_t, History>::iterator splitAt(int64_t address) {
    auto next = histories.upper_bound(address);
    History before = next == histories.begin() ? History() : std::prev(next)->second;
    return histories.try_emplace(next, address, before);
  }

  std::map<int64_t, History> histories;
};

LogicalResult report(Operation *op, StringRef fault, Operation *other) {
  InFlightDiagnostic error = op->emitOpError(fault);
  error.attachNote(other->getLoc()) << "the other is this " << other->getName();
  return error;
}

class Replay {
  auto historiesOf(const Extent &extent) {
    BufferInfo info(extent.buffer);
    return arenas[info.place].range(*info.offset + extent.begin, *info.offset + extent.end);
  }

  auto historiesOf(GlobalOp global) { return historiesOf({global, 0, BufferInfo(global).bytes}); }

public:
  explicit Replay(const Accesses &accesses) : accesses(accesses) {}

  LogicalResult run(func::FuncOp entry) {
    // The host has filled every global but those that `@init` derives.
    bool isInit = entry.getName() == zero::kInitEntry;
    auto globals = entry->getParentOfType<ModuleOp>().getOps<GlobalOp>();
    for (GlobalOp global : globals) {
      for (History &history : historiesOf(global)) {
        if (history.buffer)
          return report(global, "overlaps another global", history.buffer);
        history = {.buffer = global, .written = !(isInit && global.getDerived())};
      }
    }

    if (failed(run(entry.front())))
      return failure();

    for (GlobalOp global : globals)
      for (const History &history : historiesOf(global))
        if (!history.written)
          return global.emitOpError("is derived, but @init does not write all of it");
    return success();
  }

private:
  LogicalResult run(Block &block) {
    for (Operation &op : block)
      if (failed(run(&op)))
        return failure();
    return requireAllAwaited(block.getParentOp());
  }

  LogicalResult run(Operation *op) {
    Stream stream = streamOf(op);
    if (auto loop = dyn_cast<LoopOp>(op)) {
      // A second trip sees all that any later one would.
      return failure(failed(requireAllAwaited(loop)) || failed(run(*loop.getBody())) ||
                     (loop.getTrips() > 1 && failed(run(*loop.getBody()))));
    }

    if (auto record = dyn_cast<RecordOp>(op)) {
      events[record] = known[stream];
    } else if (auto wait = dyn_cast<WaitOp>(op)) {
      known[stream].join(events.at(wait.getEvent()));
    } else if (isCommand(op)) {
      ++known[stream][stream];
      for (const Access &access : accesses.of(op))
        for (History &history : historiesOf(access.extent))
          if (failed(touch(op, stream, access, history)))
            return failure();
    }
    return success();
  }

  LogicalResult requireAllAwaited(Operation *where) {
    for (Stream stream : kStreams)
      if (known[Stream::Compute][stream] < known[stream][stream])
        return emitError(where->getLoc())
               << "a section ends while the stream '" << stringifyStream(stream) << "' is busy";
    return success();
  }

  LogicalResult touch(Operation *op, Stream stream, const Access &access, History &history) {
    const VectorClock &clock = known[stream];
    for (Stream other : kStreams) {
      if (history.writes[other].number > clock[other])
        return report(op, "races with a write", history.writes[other].op);
      if (access.writes && history.reads[other].number > clock[other])
        return report(op, "races with a read", history.reads[other].op);
    }

    if (!access.writes && !history.written)
      return op->emitOpError("reads bytes that nothing has written");

    // A write may take over bytes, but not a global's, nor those of the command's other operands.
    bool touchedByThisCommand =
        std::max(history.reads[stream].number, history.writes[stream].number) == clock[stream];
    bool mayTakeOver =
        access.writes && !touchedByThisCommand && !isa_and_present<GlobalOp>(history.buffer);
    if (history.buffer != access.extent.buffer && !mayTakeOver)
      return report(op, "uses bytes that hold another buffer", history.buffer);

    (access.writes ? history.writes : history.reads)[stream] = {op, clock[stream]};
    history.buffer = access.extent.buffer;
    history.written = true;
    return success();
  }

  const Accesses &accesses;
  std::map<zero::Place, ShadowMemory> arenas;
  /// What each stream knows to be over at its present point.
  PerStream<VectorClock> known;
  DenseMap<Value, VectorClock> events;
};

} // namespace

LogicalResult zerocc::replay(func::FuncOp entry, const Accesses &accesses) {
  return Replay(accesses).run(entry);
}
