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
  while (isa_and_present<AllGatherOp, SumOp, QuantizeOp, CastOp, MoveOp, AwaitOp>(
      value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);

  // An update's last result is its first, rounded.
  if (auto update = value.getDefiningOp<UpdateOp>();
      update && cast<OpResult>(value).getResultNumber() == update.getState().size())
    return update.getResult(0);
  return value;
}

/// Whether `copy` is made from what `store` writes to the storage or, without one, from a load of
/// it.
static bool isDerivedFromStorage(Value copy, StateOp storage, StoreOp store) {
  Value origin = originOf(copy);
  if (store)
    return origin == originOf(store.getValue());

  auto load = origin.getDefiningOp<LoadOp>();
  return load && storage && load.getState() == storage.getName();
}

/// An entry point that stores a bucket's storage must derive every copy from what it stores.
/// `@init` must derive them even if it stores none, from a load.
static LogicalResult verifyCopies(func::FuncOp entry, BucketStates &states,
                                  const DenseMap<StringRef, StoreOp> &stores) {
  StoreOp storageStore = states.storage ? stores.lookup(states.storage.getName()) : StoreOp();
  if (!storageStore && entry.getName() != kInitEntry)
    return success();

  SmallVector<StateOp> derived = states.copies;
  if (states.scales && states.bucket.isCast())
    derived.push_back(states.scales);

  for (StateOp copy : derived) {
    StoreOp store = stores.lookup(copy.getName());
    if (!store)
      return emitError(entry.getLoc())
             << "@" << entry.getName() << " leaves @" << copy.getName() << " stale";
    if (!isDerivedFromStorage(store.getValue(), states.storage, storageStore))
      return store.emitOpError("is not derived from the bucket's current storage");
  }
  return success();
}

/// Whether `value`, or a view of it, is used after `op`, which is in the entry point's block.
static bool isUsedAfter(Value value, Operation *op) {
  return llvm::any_of(value.getUsers(), [&](Operation *user) {
    Operation *outer = op->getBlock()->findAncestorOpInBlock(*user);
    return op->isBeforeInBlock(outer) || (isa<ViewOp>(user) && isUsedAfter(user->getResult(0), op));
  });
}

/// A state is updated in place, so a load from before its store is dead once the new value is
/// computed.
static LogicalResult verifyLoad(func::FuncOp entry, LoadOp load, StoreOp store) {
  Operation *writer = store ? store.getValue().getDefiningOp() : nullptr;
  if (!writer || !isUsedAfter(load, writer))
    return success();

  if (entry.front().findAncestorOpInBlock(*load)->isBeforeInBlock(store))
    return load.emitOpError("is used after its state has been overwritten");
  return success();
}

static LogicalResult verifyEntry(func::FuncOp entry, StateTable &table) {
  DenseMap<StringRef, StoreOp> stores;
  for (StoreOp store : entry.getOps<StoreOp>())
    if (!stores.try_emplace(store.getState(), store).second)
      return store.emitOpError("stores a state for the second time");

  for (auto &[name, states] : table)
    if (failed(verifyCopies(entry, states, stores)))
      return failure();

  WalkResult result = entry.walk([&](LoadOp load) -> WalkResult {
    return verifyLoad(entry, load, stores.lookup(load.getState()));
  });
  return failure(result.wasInterrupted());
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
