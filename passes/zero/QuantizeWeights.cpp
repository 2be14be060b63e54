// `zero-quantize-weights`: gathers weights as quantised blocks (qwZ).

#include "passes/Passes.h"
#include "passes/Utilities.h"
#include "passes/zero/BucketStates.h"

namespace zerocc {
#define GEN_PASS_DEF_ZEROQUANTIZEWEIGHTS
#include "passes/Passes.h.inc"
} // namespace zerocc

using namespace mlir;
using namespace zerocc;
using namespace zerocc::zero;

/// The state that gathers of the bucket read from now on.
static StateOp quantizeState(BucketStates &states) {
  FlatType type = states.bucket.getShardType(*states.bucket.getQuantizedWeights());
  if (!states.bucket.getQuantizedStorage() && states.copies.empty()) {
    OpBuilder declarations(states.storage->getNextNode());
    return states.declare(declarations, Role::Copy, "weights", type);
  }

  // Otherwise gathers keep reading the same state, which becomes quantised.
  StateOp state = states.bucket.getQuantizedStorage() ? states.storage : states.copies.back();
  state.setType(type);
  return state;
}

/// Gathers blocks and dequantises them, which a sum of one term does.
static void rewriteGather(AllGatherOp gather, LoadOp load, BucketStates &states,
                          StateOp quantized) {
  ImplicitLocOpBuilder b(gather.getLoc(), gather);
  bool exports = gather->getParentOfType<func::FuncOp>().getName() == kExportEntry;

  // An export must not lose precision while the storage has it.
  if (exports && quantized != states.storage) {
    gather.getSourceMutable().assign(states.loadRounded(b));
  } else {
    Value blocks =
        AllGatherOp::create(b, gather.getType().with(quantized.getType().getElementType()),
                            loadState(b, quantized), gather.getBucketAttr());
    gather.replaceAllUsesWith(SumOp::create(b, gather.getType(), blocks, Value()).getResult());
    gather.erase();
  }
  load.erase();
}

/// Makes `@init` fill the quantised state. `store` is how it filled that state before, if it did.
static void initializeState(func::FuncOp init, BucketStates &states, StateOp quantized,
                            StoreOp store) {
  ImplicitLocOpBuilder b(init.getLoc(), init.front().getTerminator());
  if (store) {
    b.setInsertionPoint(store);
    states.refresh(b, store.getValue());
    store.erase();
  } else if (quantized != states.storage) {
    states.refresh(b, states.loadRounded(b));
  }
}

namespace {

struct QuantizeWeights : zerocc::impl::ZeroQuantizeWeightsBase<QuantizeWeights> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    func::FuncOp init = requireFunction(module, kInitEntry, "run --zero-partition first");
    if (!init)
      return signalPassFailure();

    StateTable table = collectStates(module);
    DenseMap<StringRef, StoreOp> initialStores;
    for (StoreOp store : init.getOps<StoreOp>())
      initialStores[store.getState()] = store;

    DenseMap<StringRef, StateOp> quantized;
    for (auto &[name, states] : table) {
      if (!states.bucket.getQuantizedWeights() || states.bucket.getResidency() == Residency::Always)
        continue;
      StateOp state = quantizeState(states);
      initializeState(init, states, state, initialStores.lookup(state.getName()));
      quantized[name] = state;
    }

    module.walk([&](AllGatherOp gather) {
      auto load = gather.getSource().getDefiningOp<LoadOp>();
      StringRef bucket = gather.getBucket().value_or("");
      if (load && load->hasOneUse() && quantized.contains(bucket))
        rewriteGather(gather, load, table[bucket], quantized[bucket]);
    });
  }
};

} // namespace
