// Follows commands and events to find how long each temporary buffer must keep its memory.

#include "passes/sched/Liveness.h"

#include "dialects/sched/Access.h"

using namespace mlir;

namespace zerocc::sched {
namespace {

class LivenessFinder {
public:
  LivenessFinder(ModuleOp module, Liveness &liveness) : accesses(module), liveness(liveness) {}

  void visit(Block &block) {
    for (Operation &op : block) {
      ++now;
      if (auto loop = dyn_cast<LoopOp>(op))
        visitLoop(loop);
      else if (auto record = dyn_cast<RecordOp>(op))
        events[record] = known[streamOf(record)];
      else if (auto wait = dyn_cast<WaitOp>(op))
        visitWait(wait);
      else if (isCommand(&op))
        visitCommand(&op);
    }
  }

private:
  /// A buffer that the command with this number on another stream than compute may still be using.
  struct Use {
    Operation *buffer;
    Stream stream;
    int64_t number;
  };

  void keepAlive(Operation *buffer) {
    if (!isa<AllocOp>(buffer))
      return;
    Lifetime fresh{BufferInfo(buffer).alignedBytes(), now, now};
    liveness.lifetimes.try_emplace(buffer, fresh).first->second.last = now;
  }

  void visitCommand(Operation *command) {
    Stream stream = streamOf(command);
    int64_t number = ++known[stream][stream];
    liveness.commandTimes.emplace_back(command, now);

    for (const Access &access : accesses.of(command)) {
      keepAlive(access.extent.buffer);
      if (stream != Stream::Compute)
        inFlight.push_back({access.extent.buffer, stream, number});
    }
  }

  void visitWait(WaitOp wait) {
    known[streamOf(wait)].join(events.lookup(wait.getEvent()));

    llvm::erase_if(inFlight, [&](Use use) {
      bool isOver = use.number <= known[Stream::Compute][use.stream];
      if (isOver)
        keepAlive(use.buffer);
      return isOver;
    });
  }

  /// What comes from outside a loop must survive all its trips.
  void visitLoop(LoopOp loop) {
    SetVector<Operation *> outer;
    for (Operation &op : *loop.getBody())
      if (isCommand(&op))
        for (const Access &access : accesses.of(&op))
          if (!loop->isAncestor(access.extent.buffer))
            outer.insert(access.extent.buffer);

    for (Operation *buffer : outer)
      keepAlive(buffer);
    visit(*loop.getBody());
    for (Operation *buffer : outer)
      keepAlive(buffer);
  }

  Accesses accesses;
  Liveness &liveness;
  int64_t now = 0;

  PerStream<VectorClock> known;
  DenseMap<Value, VectorClock> events;
  SmallVector<Use> inFlight;
};

} // namespace

Liveness::Liveness(ModuleOp module) {
  LivenessFinder finder(module, *this);
  for (func::FuncOp entry : module.getOps<func::FuncOp>())
    finder.visit(entry.front());
}

} // namespace zerocc::sched
