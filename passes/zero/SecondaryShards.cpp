// `zero-secondary-shards`: keeps a step's later gathers within a group of ranks (hpZ).

#include "passes/Passes.h"

namespace zerocc {
#define GEN_PASS_DEF_ZEROSECONDARYSHARDS
#include "passes/Passes.h.inc"
} // namespace zerocc

using namespace mlir;
using namespace zerocc;
using namespace zerocc::zero;

/// Copies this rank's part for a group of `ranks` out of what `gather` delivers.
static Value keepSecondaryShard(AllGatherOp gather, int64_t ranks) {
  ImplicitLocOpBuilder b(gather.getLoc(), gather->getNextNode());
  FlatType type = gather.getType().replaceWithin(ranks, Layout::Replicated, Layout::Sharded);
  Value secondary = ShardOp::create(b, type, gather, gather.getBucketAttr());

  // Compute waits for the copy along with the gather, so that the whole weights are free as soon as
  // it is done with them.
  for (Operation *op = gather; op; op = op->getNextNode()) {
    if (auto view = dyn_cast<ViewOp>(op); view && view.getSource() == gather.getResult()) {
      b.setInsertionPoint(view);
      AwaitOp::create(b, type, secondary);
      break;
    }
  }
  return secondary;
}

static void gatherWithinGroups(func::FuncOp entry, SymbolTable &symbols) {
  struct Source {
    AllGatherOp first;
    Value secondary;
  };
  DenseMap<StringRef, Source> sources;
  entry.walk([&](Operation *op) {
    // A secondary copy is only as fresh as the state that it was taken from.
    if (auto store = dyn_cast<StoreOp>(op))
      sources.erase(store.getState());

    auto gather = dyn_cast<AllGatherOp>(op);
    auto load = gather ? gather.getSource().getDefiningOp<LoadOp>() : LoadOp();
    if (!load)
      return;
    auto bucket = symbols.lookup<BucketOp>(symbols.lookup<StateOp>(load.getState()).getBucket());
    if (!bucket.getSecondaryGroup())
      return;

    // A gather inside a loop leaves nothing for one after the loop.
    Source &source = sources[load.getState()];
    if (!source.first || !source.first->getParentRegion()->isAncestor(gather->getParentRegion())) {
      source = {gather, {}};
      return;
    }
    if (!source.secondary)
      source.secondary = keepSecondaryShard(source.first, *bucket.getSecondaryGroup());
    gather.getSourceMutable().assign(source.secondary);
    if (load->use_empty())
      load.erase();
  });
}

namespace {

struct SecondaryShards : zerocc::impl::ZeroSecondaryShardsBase<SecondaryShards> {
  void runOnOperation() override {
    auto hasGroup = [](BucketOp bucket) { return bucket.getSecondaryGroup().has_value(); };
    if (llvm::none_of(getOperation().getOps<BucketOp>(), hasGroup))
      return markAllAnalysesPreserved();

    SymbolTable symbols(getOperation());
    for (func::FuncOp entry : getOperation().getOps<func::FuncOp>())
      gatherWithinGroups(entry, symbols);
  }
};

} // namespace
