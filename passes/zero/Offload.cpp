// `zero-offload`: moves states to the host or the disk, and adds the copies that reach them.

#include "passes/Passes.h"
#include "passes/Utilities.h"

#include <deque>

namespace zerocc {
#define GEN_PASS_DEF_ZEROOFFLOAD
#include "passes/Passes.h.inc"
} // namespace zerocc

using namespace mlir;
using namespace zerocc;
using namespace zerocc::zero;

/// The value in another place, by way of the host. What was moved from there is not moved back.
static Value moveTo(OpBuilder &builder, Value value, Place place) {
  for (Value earlier = value; earlier;) {
    if (flatTypeOf(earlier).getPlace() == place)
      return earlier;
    auto move = earlier.getDefiningOp<MoveOp>();
    earlier = move ? move.getSource() : Value();
  }

  if (place != Place::Host)
    value = moveTo(builder, value, Place::Host);
  return MoveOp::create(builder, value.getLoc(), flatTypeOf(value).on(place), value,
                        /*earlier=*/Value());
}

/// Puts a result in another place; its users still see it on the device.
static void relocate(Value result, Place place) {
  SmallVector<OpOperand *> uses(llvm::make_pointer_range(result.getUses()));
  result.setType(flatTypeOf(result).on(place));

  OpBuilder builder(result.getDefiningOp()->getNextNode());
  Value onDevice = moveTo(builder, result, Place::Device);
  for (OpOperand *use : uses)
    use->set(onDevice);
}

static void updateOnHost(UpdateOp update) {
  OpBuilder builder(update);
  for (OpOperand &use : update->getOpOperands())
    if (isa<FlatType>(use.get().getType()))
      use.set(moveTo(builder, use.get(), Place::Host));

  for (Value result : update.getResults())
    relocate(result, Place::Host);
}

namespace {

class Offloader {
public:
  explicit Offloader(ModuleOp module) : module(module), symbols(module) {}

  void run() {
    placeStates();
    for (func::FuncOp entry : module.getOps<func::FuncOp>()) {
      addMoves(entry);
      entry.walk([](Block *block) { eraseDeadOps(*block); });
      awaitStores(entry);
    }
  }

private:
  template <typename OpTy>
  StateOp stateOf(OpTy op) const {
    return symbols.lookup<StateOp>(op.getState());
  }

  BucketOp bucketOf(StateOp state) const { return symbols.lookup<BucketOp>(state.getBucket()); }

  void placeStates() {
    for (StateOp state : module.getOps<StateOp>()) {
      bool optimizes = state.getRole() == Role::Master || state.getRole() == Role::Moment;
      std::optional<Place> place =
          optimizes ? bucketOf(state).getStatePlace() : bucketOf(state).getWeightsPlace();
      if (place && state.getRole() != Role::Feedback && state.getRole() != Role::Scales)
        state.setType(state.getType().on(*place));
    }
  }

  void addMoves(func::FuncOp entry) {
    // Found first, since a move will stand between a load and its update.
    SmallVector<Operation *> ops;
    DenseSet<Operation *> hostUpdates;
    entry.walk([&](Operation *op) {
      if (isa<LoadOp, StoreOp, UpdateOp>(op))
        ops.push_back(op);
      if (auto load = dyn_cast<LoadOp>(op); load && bucketOf(stateOf(load)).getHostUpdate())
        hostUpdates.insert_range(load->getUsers());
    });

    for (Operation *op : ops) {
      if (auto load = dyn_cast<LoadOp>(op)) {
        relocate(load, stateOf(load).getType().getPlace());
      } else if (auto store = dyn_cast<StoreOp>(op)) {
        OpBuilder builder(store);
        Place place = stateOf(store).getType().getPlace();
        store.getValueMutable().assign(moveTo(builder, store.getValue(), place));
      } else if (hostUpdates.contains(op)) {
        updateOnHost(cast<UpdateOp>(op));
      }
    }
  }

  /// The stores that follow from one update of an offloaded bucket, from its cast to FP8, or that
  /// `@init` derives for it.
  struct WriteBack {
    BucketOp bucket;
    UpdateOp update;
    SmallVector<StoreOp> stores;
  };

  SmallVector<WriteBack> findWriteBacks(func::FuncOp entry) const {
    SmallVector<WriteBack> writeBacks;
    UpdateOp latest;
    for (Operation &op : entry.getOps()) {
      if (auto update = dyn_cast<UpdateOp>(op))
        latest = update;
      else if (isa<CastOp>(op))
        latest = nullptr;

      auto store = dyn_cast<StoreOp>(op);
      BucketOp bucket = store ? bucketOf(stateOf(store)) : BucketOp();
      if (!bucket || !(bucket.getStatePlace() || bucket.getWeightsPlace()))
        continue;

      if (writeBacks.empty() || writeBacks.back().bucket != bucket ||
          writeBacks.back().update != latest)
        writeBacks.push_back({bucket, latest, {}});
      writeBacks.back().stores.push_back(store);
    }
    return writeBacks;
  }

  /// Waiting for a write-back frees the device buffers that the state passed through. Waiting later
  /// lets the next buckets' copies and updates overlap with it.
  void awaitStores(func::FuncOp entry) const {
    std::deque<SmallVector<StoreOp>> inFlight;
    for (WriteBack &writeBack : findWriteBacks(entry)) {
      size_t overlap = writeBack.update ? writeBack.bucket.getUpdateOverlap().value_or(0) : 0;
      OpBuilder builder(writeBack.stores.back()->getNextNode());

      for (inFlight.push_back(writeBack.stores); inFlight.size() > overlap; inFlight.pop_front())
        for (StoreOp store : inFlight.front())
          AwaitOp::create(builder, store.getLoc(), store.getValue().getType(), store.getValue());
    }
  }

  ModuleOp module;
  SymbolTable symbols;
};

struct Offload : zerocc::impl::ZeroOffloadBase<Offload> {
  void runOnOperation() override { Offloader(getOperation()).run(); }
};

} // namespace
