// Rewrites composite ops as the primitives that generated kernels are made of.

#include "dialects/graph/Loss.h"
#include "passes/Passes.h"
#include "passes/Utilities.h"

#include "llvm/ADT/TypeSwitch.h"

namespace zerocc {
#define GEN_PASS_DEF_GRAPHDECOMPOSE
#include "passes/Passes.h.inc"
} // namespace zerocc

using namespace mlir;
using namespace zerocc;
using namespace zerocc::graph;

using Values = SmallVector<Value, 2>;

static Values decompose(TensorBuilder &, StopGradientOp op) { return {op.getInput()}; }

static Values decompose(TensorBuilder &b, SigmoidOp op) {
  return {b.div(1.0, b.add(1.0, b.apply<math::ExpOp>(b.neg(op.getInput()))))};
}

static Values decompose(TensorBuilder &b, SoftmaxOp op) {
  Value largest = b.reduce(Reduction::Max, op.getInput(), -1);
  Value isEmpty = b.equal(largest, -std::numeric_limits<double>::infinity());
  Value weights = b.apply<math::ExpOp>(b.sub(op.getInput(), b.select(isEmpty, 0.0, largest)));
  return {b.mul(weights, b.select(isEmpty, 0.0, b.div(1.0, b.sum(weights, -1))))};
}

static Values decompose(TensorBuilder &b, SplitOp op) {
  int64_t end = 0;
  return llvm::map_to_vector<2>(op.getTiles(), [&](Value tile) {
    int64_t height = shapeOf(tile)[0];
    return b.slice(op.getInput(), 0, std::exchange(end, end + height), height);
  });
}

static Values decompose(TensorBuilder &b, WindowsOp op) {
  return {b.gather(op.getTable(), op.getIndices())};
}

static Values decompose(TensorBuilder &b, GatherSumOp op) {
  Value indices = op.getIndices(), sum;
  for (int64_t column : llvm::seq(shapeOf(indices)[1])) {
    Value term =
        b.gather(op.getTable(), b.reshape(b.slice(indices, 1, column, 1), shapeOf(indices)[0]));
    sum = sum ? b.add(sum, term) : term;
  }
  return {sum};
}

/// The numbers in [0, 1) that a dropout or a noise draws.
static Value draw(TensorBuilder &b, auto op) {
  auto saltType = RankedTensorType::get({1}, b.getI32Type());
  Value salt = ConstantOp::create(b, saltType, DenseElementsAttr::get(saltType, op.getSaltAttr()));
  return RandomOp::create(b, op.getType(), op.getKeys(), salt);
}

static Values decompose(TensorBuilder &b, DropoutOp op) {
  double rate = op.getRate().convertToDouble();
  Value dropped = b.less(draw(b, op), rate);
  return {b.select(dropped, 0.0, b.mul(op.getInput(), 1 / (1 - rate)))};
}

static Values decompose(TensorBuilder &b, NoiseOp op) {
  Value signedUnit = b.sub(b.mul(draw(b, op), 2.0), 1.0);
  return {b.add(op.getInput(), b.mul(signedUnit, op.getBound()))};
}

static Values decompose(TensorBuilder &b, CrossEntropyOp op) {
  RowLosses losses(b, op.getLogits(), op.getTargets());
  return {op.getPerRow() ? losses.column() : losses.sum(), countTargets(b, op.getTargets())};
}

static Values decompose(TensorBuilder &b, LinearCrossEntropyOp op) {
  return {expandInChunks(b, op)};
}

static Values decompose(TensorBuilder &b, ReduceOp op) {
  constexpr int64_t kStageRows = 32;
  SmallVector<int64_t> shape(shapeOf(op.getInput()));
  int64_t axis = op.getAxis(), length = shape[axis];
  if (axis + 1 == std::ssize(shape) || length <= 2 * kStageRows || length % kStageRows != 0)
    return {};
  shape[axis] /= kStageRows;
  shape.insert(shape.begin() + axis + 1, kStageRows);
  Value parts = b.reduce(op.getKind(), b.reshape(op.getInput(), shape), axis + 1);
  return {b.reshape(b.reduce(op.getKind(), parts, axis), shapeOf(op))};
}

namespace {

struct Decompose : zerocc::impl::GraphDecomposeBase<Decompose> {
  void runOnOperation() override {
    getOperation().walk([](Operation *op) {
      TensorBuilder b(op->getLoc(), op);
      Values results =
          TypeSwitch<Operation *, Values>(op)
              .Case<StopGradientOp, SigmoidOp, SoftmaxOp, SplitOp, WindowsOp, GatherSumOp,
                    DropoutOp, NoiseOp, CrossEntropyOp, LinearCrossEntropyOp, ReduceOp>(
                  [&](auto composite) { return decompose(b, composite); })
              .Default([](Operation *) { return Values(); });
      if (results.empty())
        return;
      op->replaceAllUsesWith(results);
      op->erase();
    });
    for (func::FuncOp function : getOperation().getOps<func::FuncOp>())
      for (Block &block : function)
        eraseDeadOps(block);
  }
};

} // namespace
