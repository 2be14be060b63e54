// `graph-split-rows`: sequence parallelism, as in DeepSpeed's Ulysses.

#include "passes/OptionTable.h"
#include "passes/Passes.h"
#include "passes/Utilities.h"
#include "passes/graph/Head.h"
#include "passes/graph/Randomness.h"
#include "passes/graph/Shard.h"

namespace zerocc {
#define GEN_PASS_DEF_GRAPHSPLITROWS
#include "passes/Passes.h.inc"
} // namespace zerocc

using namespace mlir;
using namespace zerocc;
using namespace zerocc::graph;

namespace {

/// Every value is either split, with each rank holding its own rows, or the same on all ranks. Only
/// the first rank's loss counts, and the collectives' derivatives bring the others their gradients.
class Splitter {
public:
  Splitter(const RowWise &rowWise, TensorBuilder &b, Shard &shard, bool choosesChunks)
      : rowWise(rowWise), b(b), shard(shard), choosesChunks(choosesChunks) {}

  void rewrite(Operation *op) {
    b.setInsertionPoint(op);
    b.setLoc(op->getLoc());
    if (op->getNumResults() > 0 && !rowWise.depends.onBatch(op->getResult(0)))
      return;

    if (runsOnShard(op))
      split.insert_range(op->getResults());
    else if (!combinesShards(op))
      gatherOperands(op);
  }

private:
  bool isSplit(Value value) const { return split.contains(value) && rowWise.depends.onBoth(value); }

  bool hasSplitRows(Operation *op) const {
    return isSplit(op->getOperand(0)) && rowWise.rowAxesOf(op->getOperand(0)) == 1;
  }

  bool runsOnShard(Operation *op) {
    auto attention = dyn_cast<AttentionOp>(op);
    if (attention && isOverWholeRows(attention)) {
      if (attention.getSegments())
        gatherOperand(attention.getSegmentsMutable()[0]);
      shard.attend(attention);
      return true;
    }

    if (auto loss = dyn_cast<LinearCrossEntropyOp>(op); loss && loss.getPerRow()) {
      if (!hasSplitRows(op))
        return false;
      Value own = lossOfShard(op).front();
      own.setType(withLength(own, 0, shard.height));
      shard.set(loss, own);
      return true;
    }

    // A key's numbers run along one row.
    bool isDrawnOtherwise = isa<DropoutOp, NoiseOp>(op) && rowWise.keyRows != shard.sequences;
    if (!rowWise.holdsFor(op) || isDrawnOtherwise)
      return false;
    shard.run(op);
    return true;
  }

  bool isOverWholeRows(AttentionOp op) const {
    auto hasRows = [&](Value tensor) {
      return shapeOf(tensor)[0] == shard.sequences && shapeOf(tensor)[1] == shard.length;
    };
    return hasRows(op.getQuery()) && hasRows(op.getKey()) && op.getLogSumExp().use_empty();
  }

  bool combinesShards(Operation *op) {
    bool isLoss =
        isa<CrossEntropyOp, LinearCrossEntropyOp>(op) && typeOf(op->getResult(0)).getRank() == 1;
    if ((!isLoss && !rowWise.combinesRows(op)) || !hasSplitRows(op))
      return false;

    Value rows = op->getOperand(0);
    Reduction kind = isLoss ? Reduction::Sum : cast<ReduceOp>(op).getKind();
    double neutral = kind == Reduction::Sum ? 0 : -std::numeric_limits<double>::infinity();
    SmallVector<Value> own =
        isLoss ? lossOfShard(op)
               : SmallVector<Value>{b.reduce(kind, shard.withoutPadding(rows, neutral), 0)};

    for (auto [result, term] : llvm::zip_equal(op->getResults(), own))
      result.replaceAllUsesWith(shard.combine(kind, term));
    return true;
  }

  SmallVector<Value> lossOfShard(Operation *op) {
    auto fused = dyn_cast<LinearCrossEntropyOp>(op);
    Value targets = fused ? fused.getTargets() : cast<CrossEntropyOp>(op).getTargets();

    IRMapping own;
    own.map(op->getOperand(0), shard.of(op->getOperand(0)));
    own.map(targets, shard.withoutPadding(targets, -1));
    if (fused && fused.getDown())
      own.map(Value(fused.getDown()), shard.of(fused.getDown()));

    Operation *copy = b.clone(*op, own);
    if (fused && choosesChunks)
      cast<LinearCrossEntropyOp>(copy).setChunkRows(
          usualChunkRows(shard.height, shapeOf(fused.getHidden())[1]));
    return llvm::to_vector_of<Value>(copy->getResults());
  }

  /// What does not depend on the weights is still there whole.
  void gatherOperand(OpOperand &use) {
    if (!isSplit(use.get()))
      return;
    Value &whole = gathered[use.get()];
    whole = whole ? whole : shard.gather(use.get());
    use.set(whole);
  }

  void gatherOperands(Operation *op) {
    for (OpOperand &use : op->getOpOperands())
      gatherOperand(use);
  }

  const RowWise &rowWise;
  TensorBuilder &b;
  Shard &shard;
  bool choosesChunks;
  DenseSet<Value> split;
  DenseMap<Value, Value> gathered;
};

struct SplitRows : ConfiguredPass<zerocc::impl::GraphSplitRowsBase<SplitRows>> {
  explicit SplitRows(const StepOptions &options = {})
      : ConfiguredPass(options, {"sequence-ranks", "chunk-rows"}) {}

  void runOnOperation() override {
    func::FuncOp model = requireFunction(getOperation(), kModelFunction, "a model must define it");
    int64_t ranks = options.sequenceRanks.value_or(1);
    if (!model || (ranks > 1 && failed(split(model, ranks))))
      signalPassFailure();
  }

  LogicalResult split(func::FuncOp model, int64_t ranks) {
    auto attentions = model.getOps<AttentionOp>();
    if (attentions.empty())
      return emitError(model.getLoc(), "has no attention, and so no rows to split");
    for (AttentionOp op : attentions)
      if (shapeOf(op.getQuery())[2] % ranks != 0)
        return op.emitOpError("has heads that 'sequence-ranks' does not divide");

    assignSalts(model);
    ArrayRef<int64_t> shape = shapeOf((*attentions.begin()).getQuery());
    RowWise rowWise(model, shape[0] * shape[1]);
    auto ops = llvm::to_vector(llvm::make_pointer_range(model.front()));

    TensorBuilder b(model.getLoc(), ops.front());
    Value index = addInput(model, "shard", RankedTensorType::get({1}, b.getI32Type()));
    Shard shard(rowWise, b, shape[1], ranks, index);
    Splitter splitter(rowWise, b, shard, /*choosesChunks=*/options.chunkRows == 0);
    for (Operation *op : ops)
      splitter.rewrite(op);

    for (OpOperand &result : ops.back()->getOpOperands())
      result.set(b.select(b.equal(index, 0.0), result.get(), 0.0));
    eraseDeadOps(model.front());
    return success();
  }
};

} // namespace

std::unique_ptr<Pass> zerocc::createGraphSplitRows(const StepOptions &options) {
  return std::make_unique<SplitRows>(options);
}
