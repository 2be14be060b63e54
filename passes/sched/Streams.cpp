#include "dialects/sched/Access.h"
#include "passes/Passes.h"

#include <deque>
#include <limits>

namespace zerocc {
#define GEN_PASS_DEF_SCHEDSTREAMS
#include "passes/Passes.h.inc"
} // namespace zerocc

using namespace mlir;
using namespace zerocc;
using namespace zerocc::sched;

namespace {

/// Orders the commands of one block.
class Sequencer {
public:
  explicit Sequencer(const Accesses &accesses) : accesses(accesses) {}

  void run(Block &block) {
    for (Operation &op : block) {
      if (isa<LoopOp>(op)) {
        await(inFlight.size(), OpBuilder(&op));
        computeMoved = true;
      } else if (isCommand(&op)) {
        issue(&op);
      }
    }
    await(inFlight.size(), block.mightHaveTerminator() ? OpBuilder::atBlockTerminator(&block)
                                                       : OpBuilder::atBlockEnd(&block));
  }

private:
  struct Transfer {
    Operation *op;
    SmallVector<Access> accesses;
    /// The number of compute ops after which it is awaited in any case.
    int64_t deadline;
  };

  void issue(Operation *op) {
    auto lag = dyn_cast_or_null<IntegerAttr>(op->removeDiscardableAttr(zero::kLagAttr));
    SmallVector<Access> touched = accesses.of(op);
    size_t due = 0;
    for (auto [index, transfer] : llvm::enumerate(inFlight))
      if (transfer.deadline <= computeOps)
        due = index + 1;

    if (belongsWithTransfers(op, touched)) {
      await(due, OpBuilder(op));
      OpBuilder builder(op);
      if (std::exchange(computeMoved, false))
        setStream(WaitOp::create(builder, op->getLoc(), record(builder, op, kComputeStream)),
                  kCollectiveStream);
      setStream(op, kCollectiveStream);
      inFlight.push_back({op, std::move(touched),
                          lag ? computeOps + lag.getInt() : std::numeric_limits<int64_t>::max()});
      return;
    }
    for (const Access &access : touched)
      due = std::max(due, conflicts(access));
    await(due, OpBuilder(op));
    computeMoved = true;
    computeOps += isa<LaunchOp, sched::CallOp>(op);
  }

  /// Besides transfers: what only carries on with the data that one delivers.
  bool belongsWithTransfers(Operation *op, ArrayRef<Access> touched) const {
    if (isCommunication(op))
      return true;
    auto readsDelivery = [&](const Access &access) {
      return !access.writes && conflicts(access) > 0;
    };
    return isa<SumOp, QuantizeOp, CopyOp, UpdateOp>(op) && !op->hasAttr(kRankAttr) &&
           (accesses.furthestPlace(op) != zero::Place::Device ||
            llvm::any_of(touched, readsDelivery));
  }

  /// How many of the transfers in flight must be over before `access`.
  size_t conflicts(const Access &access) const {
    for (size_t count = inFlight.size(); count > 0; --count)
      for (const Access &other : inFlight[count - 1].accesses)
        if ((access.writes || other.writes) && access.extent.overlaps(other.extent))
          return count;
    return 0;
  }

  /// Makes compute wait for the oldest transfers. Their stream is a queue, so one event is enough.
  void await(size_t count, OpBuilder builder) {
    if (count == 0)
      return;
    Operation *newest = inFlight[count - 1].op;
    OpBuilder behind(newest->getContext());
    behind.setInsertionPointAfter(newest);
    WaitOp::create(builder, newest->getLoc(), record(behind, newest, kCollectiveStream));
    inFlight.erase(inFlight.begin(), inFlight.begin() + count);
  }

  static Value record(OpBuilder &builder, Operation *near, int64_t stream) {
    auto event = RecordOp::create(builder, near->getLoc(), builder.getType<EventType>());
    setStream(event, stream);
    return event;
  }

  const Accesses &accesses;
  std::deque<Transfer> inFlight;
  int64_t computeOps = 0;
  /// Whether compute has been given work that the other stream has not waited for.
  bool computeMoved = true;
};

struct Streams : zerocc::impl::SchedStreamsBase<Streams> {
  void runOnOperation() override {
    Accesses accesses(getOperation());
    for (func::FuncOp entry : getOperation().getOps<func::FuncOp>())
      entry.walk([&](Block *block) { Sequencer(accesses).run(*block); });
  }
};

} // namespace
