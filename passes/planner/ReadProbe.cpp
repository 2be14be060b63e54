// Sorts a lowered probe's commands into the parts of a step, and finds how long each buffer lives.

#include "dialects/sched/Access.h"
#include "kernels/Layout.h"
#include "passes/Costs.h"
#include "passes/planner/Probe.h"

#include "llvm/ADT/MapVector.h"

using namespace mlir;
using namespace zerocc::sched;

namespace zerocc::planner {
namespace {

/// What a command of the probe's `@step` is for.
enum class Purpose { Gather, Use, Gradient, Reduce, Norm, Update, Orthogonalize, WholeStep };

/// A purpose, and which gather, micro-batch or part of the update it is.
struct Part {
  Purpose purpose;
  size_t index = 0;

  bool operator==(const Part &) const = default;
};

struct Touch {
  Part part;
  Operation *command;
};

using Touches = SmallVector<Touch>;

class ProbeReader {
public:
  ProbeReader(const Probe &probe, const CostModel &costs)
      : probe(probe), module(*probe.module), accesses(module), pricer(module, costs) {}

  BucketTrace read() && {
    for (GlobalOp global : module.getOps<GlobalOp>()) {
      if (holdsBucketOnDevice(global))
        add(trace.state, global);
      else if (global.getHost())
        add(trace.onHost, global);
    }

    // The body of a loop is the steady micro-batch.
    entry(zero::kStepEntry).walk([&](Operation *op) {
      if (auto phase = dyn_cast<graph::PhaseOp>(op))
        inUpdate = phase.getPhase() == graph::Phase::Update;
      else if (isCommand(op))
        readCommand(op);
    });

    for (auto &[buffer, touches] : touchesOf)
      readBuffer(buffer, touches);
    measureOrthogonalization();

    for (StringRef name : {zero::kInitEntry, zero::kExportEntry})
      measureOutsideStep(name);
    return std::move(trace);
  }

private:
  Block &entry(StringRef name) { return module.lookupSymbol<func::FuncOp>(name).front(); }

  static bool holdsBucket(Operation *buffer) {
    Contents contents = BufferInfo(buffer).contents;
    return contents != Contents::Other && contents != Contents::Activations;
  }

  static bool holdsBucketOnDevice(Operation *buffer) {
    return holdsBucket(buffer) && BufferInfo(buffer).place == Place::Device;
  }

  void add(Bytes &bytes, Operation *buffer) const {
    int64_t perUnit = BufferInfo(buffer).bytes / probe.units;
    bytes.perUnit += perUnit;
    bytes.padding += perUnit % kernels::kBufferAlignment == 0 ? 0 : kernels::kBufferAlignment;
  }

  //===--- Commands ---===//

  /// Muon's rounds exchange matrices, or on one rank copy their bytes, and run on owners.
  static bool orthogonalizes(Operation *op) {
    auto copy = dyn_cast<CopyOp>(op);
    return isa<ExchangeOp>(op) || kRankAttr.isOn(op) ||
           (copy && copy.getSource().getDefiningOp<ViewOp>() &&
            copy.getSource().getType().getElementType().isInteger(8));
  }

  Part partOf(Operation *op) {
    // In the update, a command may have the location of the gradient that it moves.
    auto location = dyn_cast<NameLoc>(op->getLoc());
    StringRef name = location && !inUpdate ? location.getName().getValue() : "";
    if (name == kGatherLocation)
      return {Purpose::Gather, gathers};
    if (name == kGradientLocation)
      return {Purpose::Gradient, microBatch};
    if (name == kReduceLocation)
      return {Purpose::Reduce, microBatch};
    if (name == kUseLocation)
      return {Purpose::Use};

    if (orthogonalizes(op))
      return {Purpose::Orthogonalize};
    if (llvm::none_of(accesses.of(op), [](Access each) { return holdsBucket(each.extent.buffer); }))
      return {Purpose::WholeStep};

    auto copy = dyn_cast<CopyOp>(op);
    bool feedsNorm =
        copy && llvm::any_of(copy.getDestination().getUsers(), llvm::IsaPred<PartialNormOp>);
    return feedsNorm || isa<PartialNormOp>(op) ? Part{Purpose::Norm}
                                               : Part{Purpose::Update, updatePart};
  }

  template <typename T>
  static T &growTo(std::vector<T> &items, size_t index) {
    items.resize(std::max(items.size(), index + 1));
    return items[index];
  }

  void readCommand(Operation *op) {
    if (auto call = dyn_cast<CallOp>(op); call && call.getKernel() == "shard_maxima")
      updatePart = Casts;

    Part part = partOf(op);
    for (const Access &access : accesses.of(op))
      if (isa<AllocOp>(access.extent.buffer))
        touchesOf[access.extent.buffer].push_back({part, op});

    switch (part.purpose) {
    case Purpose::Gather:
      // The third gather and those after it are like the second.
      if (part.index < 2)
        append((part.index == 0 ? trace.firstGather : trace.laterGather).commands, op, part);
      break;
    case Purpose::Use:
      if (auto launch = dyn_cast<LaunchOp>(op); launch && !launch.getInputs().empty())
        ++gathers;
      break;
    case Purpose::Gradient:
      hasGradientCall |= isa<CallOp>(op);
      chargeForAccumulating(op);
      break;
    case Purpose::Reduce:
      append(growTo(trace.reductions, microBatch).commands, op, part);
      break;
    case Purpose::Norm:
      append(trace.norm, op, part);
      break;
    case Purpose::Update:
      append(trace.updates[updatePart].commands, op, part);
      break;
    case Purpose::Orthogonalize:
      updatePart = AfterRounds;
      break;
    case Purpose::WholeStep:
      chargeOnce(op);
      break;
    }

    if (isa<RecordLossOp>(op))
      ++microBatch;
  }

  void append(Commands &commands, Operation *op, Part part) {
    CommandCost cost = pricer.costOf(op);
    Command command{.stream = streamOf(op),
                    .fixedSeconds = cost.fixedSeconds,
                    .secondsPerUnit = (cost.seconds - cost.fixedSeconds) / probe.units,
                    .sentPerUnit = cost.sentBytes / probe.units};

    for (const auto &[earlier, index] : appended)
      if (earlier.part == part && streamOf(earlier.command) != command.stream &&
          conflict(accesses.of(earlier.command), accesses.of(op)))
        command.after.push_back(index);

    appended.emplace_back(Touch{part, op}, commands.size());
    commands.push_back(std::move(command));
  }

  /// The model pays for writing the gradient. The bucket pays for what the passes add to that, when
  /// they make a call add to a float32 total.
  void chargeForAccumulating(Operation *op) {
    Commands &commands = growTo(trace.reductions, microBatch).commands;
    if (commands.empty())
      commands.push_back({.secondsPerUnit = -probe.gradientSeconds / probe.units});
    commands.front().secondsPerUnit += pricer.costOf(op).seconds / probe.units;
  }

  void chargeOnce(Operation *op) {
    CommandCost cost = pricer.costOf(op);
    trace.oncePerStep.push_back(
        {.stream = streamOf(op), .fixedSeconds = cost.seconds, .sentPerUnit = cost.sentBytes});
  }

  //===--- Buffers ---===//

  static bool isTouchedFor(const Touches &touches, Purpose purpose) {
    return llvm::any_of(touches, [&](Touch touch) { return touch.part.purpose == purpose; });
  }

  /// A buffer that another stream uses last is free only once compute has waited for that stream.
  static bool needsAwait(const Touches &touches) {
    return streamOf(touches.back().command) != Stream::Compute;
  }

  void readBuffer(Operation *buffer, const Touches &touches) {
    Part first = touches.front().part;
    if (BufferInfo(buffer).place == Place::Host && first.purpose == Purpose::Reduce)
      add(trace.onHost, buffer);
    if (!holdsBucketOnDevice(buffer) || first.purpose == Purpose::Orthogonalize)
      return;

    if (first.purpose == Purpose::Norm)
      return add(trace.normScratch, buffer);
    if (first.purpose == Purpose::Gather)
      return readGatherBuffer(buffer, touches);
    if (first.purpose != Purpose::Update)
      readGradientBuffer(buffer, touches);
    else
      add(trace.updates[first.index].allocated, buffer);

    if (Part last = touches.back().part; last.purpose == Purpose::Update) {
      UpdateTrace &update = trace.updates[last.index];
      add(needsAwait(touches) ? update.freedWhenAwaited : update.freed, buffer);
    }
  }

  void readGatherBuffer(Operation *buffer, const Touches &touches) {
    size_t gather = touches.front().part.index;
    bool isUsed = isTouchedFor(touches, Purpose::Use);
    bool isScratch = !isUsed && touches.back().part == touches.front().part;

    if (isScratch && gather < 2)
      add((gather == 0 ? trace.firstGather : trace.laterGather).scratch, buffer);
    else if (!isScratch && gather == 0)
      add(isUsed ? trace.gathered : trace.secondary, buffer);
  }

  Moment firstMoment(Touch first) const {
    if (first.part.purpose == Purpose::Gradient)
      return hasGradientCall && isa<LaunchOp>(first.command) ? Moment::RestWritten
                                                             : Moment::FirstWritten;
    return streamOf(first.command) == Stream::Compute ? Moment::Whole : Moment::Sent;
  }

  void readGradientBuffer(Operation *buffer, const Touches &touches) {
    Part first = touches.front().part, last = touches.back().part;
    bool outlivesMicroBatches =
        last.purpose != Purpose::Gradient && last.purpose != Purpose::Reduce;
    size_t lastMicroBatch = outlivesMicroBatches ? trace.reductions.size() - 1 : last.index;

    for (size_t index = first.index; index <= lastMicroBatch; ++index) {
      ReductionTrace::Buffer held{Moment::MicroBatchStart, Moment::MicroBatchEnd, {}};
      if (index == first.index)
        held.from = firstMoment(touches.front());
      if (index == lastMicroBatch && !outlivesMicroBatches)
        held.until = needsAwait(touches) ? Moment::Awaited : Moment::Whole;

      add(held.bytes, buffer);
      trace.reductions[index].buffers.push_back(held);
    }
  }

  void measureOrthogonalization() {
    auto isScratch = [](const Touches &touches) {
      return touches.front().part.purpose == Purpose::Orthogonalize;
    };

    for (Operation &op : entry(zero::kStepEntry)) {
      if (!kRankAttr.isOn(&op))
        continue;

      int64_t live = 0;
      for (auto &[buffer, touches] : touchesOf) {
        if (isScratch(touches) && !op.isBeforeInBlock(touches.front().command) &&
            !touches.back().command->isBeforeInBlock(&op))
          live += BufferInfo(buffer).alignedBytes();
      }
      trace.orthogonalizationBytes = std::max(trace.orthogonalizationBytes, live);
    }
  }

  void measureOutsideStep(StringRef name) {
    Bytes bytes;
    for (AllocOp buffer : entry(name).getOps<AllocOp>())
      if (holdsBucketOnDevice(buffer))
        add(bytes, buffer);

    if (bytes.perUnit > trace.outsideStep.perUnit)
      trace.outsideStep = bytes;
  }

  const Probe &probe;
  ModuleOp module;
  Accesses accesses;
  CommandPricer pricer;
  BucketTrace trace;

  /// How far the reading of `@step` has come.
  size_t gathers = 0, microBatch = 0;
  UpdatePart updatePart = FirstUpdate;
  bool inUpdate = false, hasGradientCall = false;

  llvm::MapVector<Operation *, Touches> touchesOf;
  /// Each command of the trace, with its place in its list.
  SmallVector<std::pair<Touch, size_t>> appended;
};

} // namespace

BucketTrace readProbe(const Probe &probe, const CostModel &costs) {
  return ProbeReader(probe, costs).read();
}

} // namespace zerocc::planner
