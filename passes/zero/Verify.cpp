// `zero-verify`: proves that no copy of a weight can be stale.

#include "passes/Passes.h"
#include "passes/zero/BucketStates.h"

namespace zerocc {
#define GEN_PASS_DEF_ZEROVERIFY
#include "passes/Passes.h.inc"
} // namespace zerocc

using namespace mlir;
using namespace zerocc;
using namespace zerocc::zero;

/// Follows a copy back through conversions, moves and gathers to the value that it was made from.
static Value originOf(Value value) {
  while (isa_and_present<AllGatherOp, SumOp, QuantizeOp, MoveOp, AwaitOp>(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  // An update's last result is its first, rounded.
  if (auto update = value.getDefiningOp<UpdateOp>();
      update && cast<OpResult>(value).getResultNumber() == update.getState().size())
    return update.getResult(0);
  return value;
}

static LogicalResult verifyCopies(func::FuncOp entry, BucketStates &states,
                                  const DenseMap<StringRef, StoreOp> &stores) {
  StoreOp storage = states.storage ? stores.lookup(states.storage.getName()) : StoreOp();
  if (!storage && entry.getName() != kInitEntry)
    return success();
  for (StateOp copy : states.copies) {
    StoreOp store = stores.lookup(copy.getName());
    if (!store)
      return emitError(entry.getLoc())
             << "@" << entry.getName() << " leaves @" << copy.getName() << " stale";
    Value origin = originOf(store.getValue());
    auto load = origin.getDefiningOp<LoadOp>();
    if (storage ? origin != originOf(storage.getValue())
                : !load || !states.storage || load.getState() != states.storage.getName())
      return store.emitOpError("is not derived from the bucket's current storage");
  }
  return success();
}

/// Whether `value`, or a view of it, is used after `point`, which is an op of the entry's block.
static bool isUsedAfter(Value value, Operation *point) {
  return llvm::any_of(value.getUsers(), [&](Operation *user) {
    Operation *outer = point->getBlock()->findAncestorOpInBlock(*user);
    return point->isBeforeInBlock(outer) ||
           (isa<ViewOp>(user) && isUsedAfter(user->getResult(0), point));
  });
}

static LogicalResult verifyEntry(func::FuncOp entry, StateTable &table) {
  DenseMap<StringRef, StoreOp> stores;
  for (StoreOp store : entry.getOps<StoreOp>())
    if (!stores.try_emplace(store.getState(), store).second)
      return store.emitOpError("stores a state for the second time");
  for (auto &[name, states] : table)
    if (failed(verifyCopies(entry, states, stores)))
      return failure();

  return failure(entry
                     .walk([&](LoadOp load) -> WalkResult {
                       StoreOp store = stores.lookup(load.getState());
                       Operation *writer = store ? store.getValue().getDefiningOp() : nullptr;
                       if (writer && isUsedAfter(load, writer) &&
                           entry.front().findAncestorOpInBlock(*load)->isBeforeInBlock(store))
                         return load.emitOpError("is used after its state has been overwritten");
                       return WalkResult::advance();
                     })
                     .wasInterrupted());
}

namespace {

struct Verify : zerocc::impl::ZeroVerifyBase<Verify> {
  void runOnOperation() override {
    StateTable table = collectStates(getOperation());
    for (func::FuncOp entry : getOperation().getOps<func::FuncOp>())
      if (failed(verifyEntry(entry, table)))
        return signalPassFailure();
    markAllAnalysesPreserved();
  }
};

} // namespace
