// `sched-slice-updates`: cuts each offloaded update and its copies into slices, which overlap.

#include "dialects/sched/Access.h"
#include "kernels/Layout.h"
#include "passes/Passes.h"

#include "mlir/IR/IRMapping.h"

namespace zerocc {
#define GEN_PASS_DEF_SCHEDSLICEUPDATES
#include "passes/Passes.h.inc"
} // namespace zerocc

using namespace mlir;
using namespace zerocc;
using namespace zerocc::sched;

namespace {

/// The same for a bucket of any size, so that the planner's one probe stands for them all.
constexpr int64_t kSlices = 4;

/// An update, with the copies right before and after it that carry its operands.
class UpdateChain {
public:
  explicit UpdateChain(UpdateOp update) : update(update) {
    sliced.insert_range(update.getMoments());
    for (Value buffer :
         {Value(update.getGradient()), Value(update.getMaster()), Value(update.getCopy())})
      if (buffer)
        sliced.insert(buffer);

    findCopiesBefore();
    findCopiesAfter();
  }

  bool isWorthSlicing() {
    bool isWholeShard = update.getBefore() == 0 && update.getAfter() == 0;
    return isWholeShard && (!before.empty() || !after.empty()) && blocks() >= kSlices;
  }

  /// A slice's update follows its copies on their stream, so it must come before the next slice's.
  void slice() {
    OpBuilder builder(after.empty() ? update : after.back());
    for (int64_t index = 0; index < kSlices; ++index) {
      for (Operation *copy : llvm::reverse(before))
        cloneSlice(builder, copy, index);

      auto part = cast<UpdateOp>(cloneSlice(builder, update, index));
      part.setBefore(startOf(index));
      part.setAfter(startOf(kSlices) - startOf(index + 1));
    }

    for (int64_t index = 0; index < kSlices; ++index)
      for (Operation *copy : after)
        cloneSlice(builder, copy, index);

    for (Operation *copy : llvm::concat<Operation *>(before, after))
      copy->erase();
    update.erase();
  }

private:
  static bool declaresBuffer(Operation *op) { return isa<AllocOp, GetOp, ViewOp>(op); }

  static bool isPlainCopy(Operation *op) {
    auto copy = dyn_cast<CopyOp>(op);
    return copy && copy.getSource().getType() == copy.getDestination().getType();
  }

  /// It passes over the copies that bring the step's records to an update on the host.
  void findCopiesBefore() {
    for (Operation *op = update->getPrevNode(); op; op = op->getPrevNode()) {
      if (declaresBuffer(op))
        continue;
      if (!isPlainCopy(op))
        return;

      auto copy = cast<CopyOp>(op);
      if (sliced.contains(copy.getDestination())) {
        sliced.insert(copy.getSource());
        before.push_back(op);
      } else if (!llvm::is_contained(update->getOperands(), copy.getDestination())) {
        return;
      }
    }
  }

  void findCopiesAfter() {
    for (Operation *op = update->getNextNode(); op; op = op->getNextNode()) {
      if (declaresBuffer(op))
        continue;
      if (!isPlainCopy(op) || !sliced.contains(cast<CopyOp>(op).getSource()))
        return;

      sliced.insert(cast<CopyOp>(op).getDestination());
      after.push_back(op);
    }
  }

  int64_t blocks() const { return elementsOf(update->getOperand(0)) / kernels::kBlockElements; }
  int64_t startOf(int64_t slice) const {
    return blocks() * slice / kSlices * kernels::kBlockElements;
  }

  Operation *cloneSlice(OpBuilder &builder, Operation *op, int64_t slice) {
    IRMapping mapping;
    for (Value buffer : op->getOperands())
      if (sliced.contains(buffer))
        mapping.map(buffer, viewOf(builder, op->getLoc(), buffer, slice));
    return builder.clone(*op, mapping);
  }

  Value viewOf(OpBuilder &builder, Location location, Value buffer, int64_t slice) {
    Value &view = views[{buffer, slice}];
    if (!view) {
      auto type = cast<MemRefType>(buffer.getType());
      int64_t start = startOf(slice);
      view = ViewOp::create(builder, location, type.clone({startOf(slice + 1) - start}), buffer,
                            zero::bytesFor(type.getElementType(), start));
    }
    return view;
  }

  UpdateOp update;
  /// Both start with the copy that is nearest to the update.
  SmallVector<Operation *> before, after;
  /// The buffers that have an element for each of the shard's.
  DenseSet<Value> sliced;
  DenseMap<std::pair<Value, int64_t>, Value> views;
};

struct SliceUpdates : zerocc::impl::SchedSliceUpdatesBase<SliceUpdates> {
  void runOnOperation() override {
    SmallVector<UpdateOp> updates;
    getOperation().walk([&](UpdateOp update) { updates.push_back(update); });

    for (UpdateOp update : updates)
      if (UpdateChain chain(update); chain.isWorthSlicing())
        chain.slice();
  }
};

} // namespace
