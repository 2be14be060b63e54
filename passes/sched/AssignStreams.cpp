// `sched-streams`: puts each command on a stream, and adds the events that order the streams.

#include "dialects/sched/Access.h"
#include "passes/Passes.h"

namespace zerocc {
#define GEN_PASS_DEF_SCHEDSTREAMS
#include "passes/Passes.h.inc"
} // namespace zerocc

using namespace mlir;
using namespace zerocc;
using namespace zerocc::sched;

namespace {

/// Orders the commands of one block. Those on streams other than compute are called transfers.
class StreamAssigner {
public:
  explicit StreamAssigner(const Accesses &accesses) : accesses(accesses) { advanceCompute(); }

  void run(Block &block) {
    for (Operation &op : llvm::make_early_inc_range(block)) {
      OpBuilder builder(&op);
      if (auto await = dyn_cast<AwaitOp>(op)) {
        // As a write would, it waits for those that read the buffer too.
        Access access{accesses.extentOf(await.getBuffer()), /*writes=*/true};
        awaitConflicts(builder, Stream::Compute, access);
        await.erase();
      } else if (isa<LoopOp>(op)) {
        awaitAll(builder);
        advanceCompute();
      } else if (isCommand(&op)) {
        issue(builder, &op);
      }
    }

    OpBuilder atEnd = block.mightHaveTerminator() ? OpBuilder::atBlockTerminator(&block)
                                                  : OpBuilder::atBlockEnd(&block);
    awaitAll(atEnd);
  }

private:
  struct Transfer {
    Operation *op;
    Stream stream;
    SmallVector<Access> accesses;
    /// What is over once it is, itself included.
    VectorClock clock;
    /// Recorded only if something waits for it.
    Value event = {};
  };

  void advanceCompute() { ++known[Stream::Compute][Stream::Compute]; }

  bool isKnownOver(const Transfer &transfer, Stream observer) const {
    return known[observer][transfer.stream] >= transfer.clock[transfer.stream];
  }

  Stream chooseStream(Operation *op, ArrayRef<Access> touched) const {
    if (isCommunication(op))
      return Stream::Collectives;
    if (kRankAttr.isOn(op) || !isa<SumOp, QuantizeOp, CopyOp, UpdateOp>(op))
      return Stream::Compute;

    if (accesses.furthestPlace(op) != zero::Place::Device) {
      auto copy = dyn_cast<CopyOp>(op);
      if (copy && accesses.placeOf(copy.getDestination()) == zero::Place::Device)
        return Stream::CopiesIn;
      if (copy && accesses.placeOf(copy.getSource()) == zero::Place::Device)
        return Stream::CopiesOut;
      return Stream::Host;
    }

    // What only carries on with the data that a transfer delivers follows it on its stream, since
    // compute would otherwise have to wait for that data.
    ArrayRef<Access> reads = touched.take_while([](Access access) { return !access.writes; });
    for (const Transfer &transfer : llvm::reverse(inFlight))
      if (conflict(reads, transfer.accesses))
        return transfer.stream;
    return Stream::Compute;
  }

  void issue(OpBuilder &builder, Operation *op) {
    SmallVector<Access> touched = accesses.of(op);
    Stream stream = chooseStream(op, touched);
    if (stream == Stream::Compute) {
      awaitConflicts(builder, stream, touched);
      advanceCompute();
      return;
    }

    catchUpWithCompute(builder, op->getLoc(), stream);
    awaitConflicts(builder, stream, touched);

    setStream(op, stream);
    ++known[stream][stream];
    inFlight.push_back({op, stream, std::move(touched), known[stream]});
  }

  /// A transfer starts only once compute has reached it. Placement relies on that: it gives a
  /// transfer's buffers the memory of any that compute is done with.
  void catchUpWithCompute(OpBuilder &builder, Location location, Stream stream) {
    const VectorClock &compute = known[Stream::Compute];
    if (llvm::all_of(kStreams, [&](Stream each) { return known[stream][each] >= compute[each]; }))
      return;

    Value event = RecordOp::create(builder, location, builder.getType<EventType>());
    setStream(WaitOp::create(builder, location, event), stream);
    known[stream].join(compute);
  }

  /// Newest first: waiting for a transfer also waits for all that it came after.
  void awaitEach(OpBuilder &builder, Stream stream, function_ref<bool(const Transfer &)> isNeeded) {
    for (Transfer &transfer : llvm::reverse(inFlight)) {
      if (isKnownOver(transfer, stream) || !isNeeded(transfer))
        continue;
      setStream(WaitOp::create(builder, transfer.op->getLoc(), eventAfter(transfer)), stream);
      known[stream].join(transfer.clock);
    }

    // Every later transfer catches up with compute, so what compute has seen end is over for all.
    llvm::erase_if(
        inFlight, [&](const Transfer &transfer) { return isKnownOver(transfer, Stream::Compute); });
  }

  void awaitConflicts(OpBuilder &builder, Stream stream, ArrayRef<Access> touched) {
    awaitEach(builder, stream,
              [&](const Transfer &transfer) { return conflict(touched, transfer.accesses); });
  }

  void awaitAll(OpBuilder &builder) {
    awaitEach(builder, Stream::Compute, [](const Transfer &) { return true; });
  }

  static Value eventAfter(Transfer &transfer) {
    if (!transfer.event) {
      OpBuilder builder(transfer.op->getContext());
      builder.setInsertionPointAfter(transfer.op);
      auto record = RecordOp::create(builder, transfer.op->getLoc(), builder.getType<EventType>());
      setStream(record, transfer.stream);
      transfer.event = record;
    }
    return transfer.event;
  }

  const Accesses &accesses;
  /// What each stream knows to be over at its present point.
  PerStream<VectorClock> known;
  /// The transfers that compute has not waited for, in the order of their issue.
  SmallVector<Transfer, 0> inFlight;
};

struct Streams : zerocc::impl::SchedStreamsBase<Streams> {
  void runOnOperation() override {
    Accesses accesses(getOperation());
    for (func::FuncOp entry : getOperation().getOps<func::FuncOp>())
      entry.walk([&](Block *block) { StreamAssigner(accesses).run(*block); });
  }
};

} // namespace
