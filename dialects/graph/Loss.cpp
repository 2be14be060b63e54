// Writes cross-entropy and its gradient in primitives, whole or a chunk of rows at a time.

#include "dialects/graph/Loss.h"

using namespace mlir;
using namespace zerocc::graph;

static Value asColumn(TensorBuilder &b, Value tensor) {
  return b.reshape(tensor, {typeOf(tensor).getNumElements(), 1});
}

static Value needing(int64_t labels, Value value) {
  if (labels > 0)
    kNeedsLabelsAttr.set(value.getDefiningOp(), labels);
  return value;
}

RowLosses::RowLosses(TensorBuilder &b, Value logits, Value targets, double softcap,
                     int64_t neededLabels)
    : b(b), neededLabels(neededLabels), targets(asColumn(b, targets)) {
  if (softcap > 0) {
    squashed = b.apply<math::TanhOp>(b.div(logits, softcap));
    logits = b.mul(squashed, softcap);
  }
  isTarget = b.equal(b.iota(shapeOf(logits), 1), this->targets);
  shifted = b.sub(logits, mayBeSkipped(b.reduce(Reduction::Max, logits, 1)));
  total = mayBeSkipped(b.sum(b.apply<math::ExpOp>(shifted), 1));
}

Value RowLosses::mayBeSkipped(Value value) const { return needing(neededLabels, value); }

Value RowLosses::zeroIfSkipped(Value value) {
  return neededLabels > 0 ? b.select(b.less(targets, 0.0), 0.0, value) : value;
}

Value RowLosses::column() {
  Value picked = mayBeSkipped(b.sum(b.select(isTarget, shifted, 0.0), 1));
  Value losses = b.sub(b.apply<math::LogOp>(total), picked);
  return b.select(b.less(targets, 0.0), 0.0, losses);
}

Value RowLosses::gradient(Value seed) {
  Value weight = b.select(b.less(targets, 0.0), 0.0, seed);
  Value spread = b.mul(b.apply<math::ExpOp>(shifted), b.div(weight, total));
  Value result = b.sub(spread, b.select(isTarget, weight, 0.0));
  return mayBeSkipped(squashed ? b.mul(result, b.sub(1.0, b.mul(squashed, squashed))) : result);
}

Value zerocc::graph::countTargets(TensorBuilder &b, Value targets) {
  return b.sumTo(b.select(b.less(asColumn(b, targets), 0.0), 0.0, 1.0), {1});
}

/// The labels that a micro-batch must exceed for a chunk that starts at this row to hold one, or
/// fewer. A GPU records the step once for each such number, so they go in quarters.
static int64_t labelsNeededAt(int64_t start, LinearCrossEntropyOp op) {
  constexpr int64_t kLevels = 4;
  int64_t level = llvm::divideCeilSigned(shapeOf(op.getHidden())[0], kLevels);
  return op.getLabelledFirst() ? start / level * level : 0;
}

Value zerocc::graph::expandInChunks(TensorBuilder &b, LinearCrossEntropyOp op,
                                    function_ref<void(const LossChunk &, RowLosses &)> visit) {
  int64_t rows = shapeOf(op.getHidden())[0], chunkRows = op.getChunkRows();
  Value targets = asColumn(b, op.getTargets()), sum;
  SmallVector<Value> columns;

  for (int64_t start = 0; start < rows; start += chunkRows) {
    int64_t length = std::min(chunkRows, rows - start), labels = labelsNeededAt(start, op);
    LossChunk chunk{start, length, b.slice(op.getHidden(), 0, start, length), Value()};

    Value logits = needing(labels, b.matmul(chunk.hidden, op.getWeight(), {.transposeRhs = true}));
    if (visit && op.getPerRow())
      kAgainAttr.set(logits.getDefiningOp());
    if (op.getDown()) {
      chunk.down = b.slice(op.getDown(), 0, start, length);
      logits = needing(labels,
                       b.matmul(chunk.down, op.getUp(), {.transposeRhs = true, .addend = logits}));
    }
    if (op.getBias())
      logits = b.add(logits, op.getBias());

    RowLosses losses(b, logits, b.slice(targets, 0, start, length),
                     op.getSoftcap().convertToDouble(), labels);
    if (op.getPerRow())
      columns.push_back(losses.column());
    else
      sum = sum ? b.add(sum, losses.sum()) : losses.sum();
    if (visit)
      visit(chunk, losses);
  }
  return op.getPerRow() ? b.concat(columns, 0) : sum;
}

static Type typeOfLoss(Value rows, bool perRow) {
  Type number = Float32Type::get(rows.getContext());
  auto type = dyn_cast<RankedTensorType>(rows.getType());
  if (perRow && type && type.getRank() > 0)
    return RankedTensorType::get({type.getDimSize(0), 1}, number);
  return RankedTensorType::get({1}, number);
}

LogicalResult CrossEntropyOp::inferReturnTypes(MLIRContext *, std::optional<Location>,
                                               Adaptor adaptor, SmallVectorImpl<Type> &types) {
  Value logits = adaptor.getLogits();
  types.append({typeOfLoss(logits, adaptor.getPerRow()), typeOfLoss(logits, /*perRow=*/false)});
  return success();
}

LogicalResult LinearCrossEntropyOp::inferReturnTypes(MLIRContext *, std::optional<Location>,
                                                     Adaptor adaptor,
                                                     SmallVectorImpl<Type> &types) {
  types.push_back(typeOfLoss(adaptor.getOperands().front(), adaptor.getPerRow()));
  return success();
}
