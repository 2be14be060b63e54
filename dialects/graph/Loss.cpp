// Writes cross-entropy and its gradient in primitives, whole or a chunk of rows at a time.

#include "dialects/graph/Loss.h"

using namespace mlir;
using namespace zerocc::graph;

static Value asColumn(TensorBuilder &b, Value tensor) {
  return b.reshape(tensor, {typeOf(tensor).getNumElements(), 1});
}

RowLosses::RowLosses(TensorBuilder &b, Value logits, Value targets, double softcap)
    : b(b), targets(asColumn(b, targets)) {
  if (softcap > 0) {
    squashed = b.apply<math::TanhOp>(b.div(logits, softcap));
    logits = b.mul(squashed, softcap);
  }
  isTarget = b.equal(b.iota(shapeOf(logits), 1), this->targets);
  shifted = b.sub(logits, b.reduce(Reduction::Max, logits, 1));
  total = b.sum(b.apply<math::ExpOp>(shifted), 1);
}

Value RowLosses::sum() {
  Value picked = b.sum(b.select(isTarget, shifted, 0.0), 1);
  Value losses = b.sub(b.apply<math::LogOp>(total), picked);
  return b.sumTo(b.select(b.less(targets, 0.0), 0.0, losses), {1});
}

Value RowLosses::gradient(Value seed) {
  Value weight = b.select(b.less(targets, 0.0), 0.0, seed);
  Value spread = b.mul(b.apply<math::ExpOp>(shifted), b.div(weight, total));
  Value result = b.sub(spread, b.select(isTarget, weight, 0.0));
  return squashed ? b.mul(result, b.sub(1.0, b.mul(squashed, squashed))) : result;
}

Value zerocc::graph::countTargets(TensorBuilder &b, Value targets) {
  return b.sumTo(b.select(b.less(asColumn(b, targets), 0.0), 0.0, 1.0), {1});
}

Value zerocc::graph::expandInChunks(TensorBuilder &b, LinearCrossEntropyOp op,
                                    function_ref<void(Value, RowLosses &)> visit) {
  int64_t rows = shapeOf(op.getHidden())[0], chunkRows = op.getChunkRows();
  Value targets = asColumn(b, op.getTargets()), sum;
  for (int64_t start = 0; start < rows; start += chunkRows) {
    int64_t length = std::min(chunkRows, rows - start);
    Value hidden = b.slice(op.getHidden(), 0, start, length);
    Value logits = b.matmul(hidden, op.getWeight(), {.transposeRhs = true});
    if (op.getDown())
      logits = b.matmul(b.slice(op.getDown(), 0, start, length), op.getUp(),
                        {.transposeRhs = true, .addend = logits});
    if (op.getBias())
      logits = b.add(logits, op.getBias());
    RowLosses losses(b, logits, b.slice(targets, 0, start, length),
                     op.getSoftcap().convertToDouble());
    Value part = losses.sum();
    sum = sum ? b.add(sum, part) : part;
    if (visit)
      visit(hidden, losses);
  }
  return sum;
}
