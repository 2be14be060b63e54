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
  StateOp state = states.bucket.getQuantizedStorage() ? states.storage : states.copies.back();
  state.setType(type);
  return state;
}

static void rewriteGather(AllGatherOp gather, LoadOp load, BucketStates &states,
                          StateOp quantized) {
  ImplicitLocOpBuilder b(gather.getLoc(), gather);
  bool exports = gather->getParentOfType<func::FuncOp>().getName() == kExportEntry;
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

namespace {

struct QuantizeWeights : zerocc::impl::ZeroQuantizeWeightsBase<QuantizeWeights> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    func::FuncOp init = requireFunction(module, kInitEntry, "run --zero-partition first");
    if (!init)
      return signalPassFailure();
    StateTable table = collectStates(module);
    DenseMap<StringRef, StoreOp> derivations;
    for (StoreOp store : init.getOps<StoreOp>())
      derivations[store.getState()] = store;

    DenseMap<StringRef, StateOp> quantized;
    for (auto &[name, states] : table) {
      if (!states.bucket.getQuantizedWeights() || states.bucket.getResidency() == Residency::Always)
        continue;
      StateOp state = quantized[name] = quantizeState(states);
      ImplicitLocOpBuilder b(init.getLoc(), init.front().getTerminator());
      if (StoreOp store = derivations.lookup(state.getName())) {
        b.setInsertionPoint(store);
        states.refresh(b, store.getValue());
        store.erase();
      } else if (state != states.storage) {
        states.refresh(b, states.loadRounded(b));
      }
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
