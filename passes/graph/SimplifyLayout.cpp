// Sinks transposes and reshapes through the ops that follow them, until they cancel.

#include "dialects/graph/TensorBuilder.h"
#include "passes/Passes.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace zerocc {
#define GEN_PASS_DEF_GRAPHSIMPLIFYLAYOUT
#include "passes/Passes.h.inc"
} // namespace zerocc

using namespace mlir;
using namespace zerocc;
using namespace zerocc::graph;

namespace {

using Shape = SmallVector<int64_t>;

bool mapsElements(Operation *op) {
  return isElementwise(op) || isa<SigmoidOp, StopGradientOp, RelaxOp>(op);
}

std::optional<uint64_t> axisOf(Operation *op) {
  return TypeSwitch<Operation *, std::optional<uint64_t>>(op)
      .Case<SliceOp, ConcatOp, ReduceOp>([](auto along) { return along.getAxis(); })
      .Default(std::nullopt);
}

/// The same op on other operands, along `axis` if it has one.
Value cloneOn(TensorBuilder &b, Operation *op, ValueRange operands, ArrayRef<int64_t> shape,
              int64_t axis) {
  Operation *copy = b.clone(*op);
  copy->setOperands(0, operands.size(), operands);
  copy->getResult(0).setType(typeOf(op->getResult(0)).clone(shape));
  if (axisOf(op))
    copy->setAttr("axis", b.getI64IntegerAttr(axis));
  return copy->getResult(0);
}

/// `tensor` as it would be before `permutation`. A broadcast stays one.
Value untransposed(TensorBuilder &b, Value tensor, ArrayRef<int64_t> permutation) {
  Shape inverse = invertPermutationVector(permutation);
  auto repeat = tensor.getDefiningOp<BroadcastOp>();
  if (!repeat)
    return b.transpose(tensor, inverse);
  Shape source(permutation.size() - shapeOf(repeat.getInput()).size(), 1);
  llvm::append_range(source, shapeOf(repeat.getInput()));
  return b.broadcast(b.transpose(b.reshape(repeat.getInput(), source), inverse),
                     applyPermutation(shapeOf(tensor), inverse));
}

Value sinkTranspose(TensorBuilder &b, Operation *op) {
  if (!mapsElements(op) && !axisOf(op))
    return {};
  ArrayRef<int64_t> permutation;
  for (Value operand : op->getOperands()) {
    auto transpose = operand.getDefiningOp<TransposeOp>();
    if (transpose && (permutation.empty() || permutation == transpose.getPermutation()))
      permutation = transpose.getPermutation();
    else if (!splatOf(operand) && !operand.getDefiningOp<BroadcastOp>())
      return {};
  }
  if (permutation.empty())
    return {};
  auto operands = llvm::map_to_vector(
      op->getOperands(), [&](Value operand) { return untransposed(b, operand, permutation); });
  Shape shape = applyPermutation(shapeOf(op->getResult(0)), invertPermutationVector(permutation));
  return b.transpose(cloneOn(b, op, operands, shape, permutation[axisOf(op).value_or(0)]),
                     permutation);
}

bool splitsRows(Value tensor) {
  auto reshape = tensor.getDefiningOp<ReshapeOp>();
  return reshape && shapeOf(reshape.getInput()).size() == 2 && shapeOf(tensor).size() > 2 &&
         shapeOf(reshape.getInput()).back() == shapeOf(tensor).back();
}

Shape matrixOf(Value tensor) {
  return {llvm::product_of(shapeOf(tensor).drop_back()), shapeOf(tensor).back()};
}

/// A bias stays a repeated row, and a statistic a repeated column.
Value asMatrix(TensorBuilder &b, Value tensor) {
  Shape matrix = matrixOf(tensor);
  if (auto repeat = tensor.getDefiningOp<BroadcastOp>()) {
    Shape source = matrixOf(repeat.getInput());
    if (source[0] == 1)
      return b.broadcast(b.reshape(repeat.getInput(), source[1]), matrix);
    if (source[0] == matrix[0])
      return b.broadcast(b.reshape(repeat.getInput(), source), matrix);
  }
  return b.reshape(tensor, matrix);
}

Value sinkRowSplit(TensorBuilder &b, Operation *op) {
  if (!mapsElements(op) && !axisOf(op) && !isa<SoftmaxOp, DropoutOp>(op))
    return {};
  Value result = op->getResult(0);
  OperandRange tensors = op->getOperands().drop_back(isa<DropoutOp>(op) ? 1 : 0);
  if (llvm::none_of(tensors, splitsRows) ||
      (axisOf(op) && axisOf(op) != shapeOf(result).size() - 1))
    return {};
  auto operands = llvm::map_to_vector(tensors, [&](Value operand) { return asMatrix(b, operand); });
  return b.reshape(cloneOn(b, op, operands, matrixOf(result), 1), shapeOf(result));
}

Value simplifyMovement(TensorBuilder &b, Operation *op) {
  if (!isa<BroadcastOp, ReshapeOp, TransposeOp, SliceOp>(op))
    return {};
  Value input = op->getOperand(0), result = op->getResult(0);
  if (std::optional<double> number = splatOf(input))
    return b.splat(typeOf(result), *number);
  auto isLong = [&](int64_t axis) { return shapeOf(input)[axis] > 1; };
  if (auto transpose = dyn_cast<TransposeOp>(op);
      transpose && llvm::is_sorted(llvm::filter_to_vector(transpose.getPermutation(), isLong)))
    return b.reshape(input, shapeOf(result));
  return {};
}

struct Simplify : RewritePattern {
  explicit Simplify(MLIRContext *context) : RewritePattern(MatchAnyOpTypeTag(), 1, context) {}

  LogicalResult matchAndRewrite(Operation *op, PatternRewriter &rewriter) const override {
    TensorBuilder b(op->getLoc(), rewriter);
    for (auto rule : {simplifyMovement, sinkTranspose, sinkRowSplit})
      if (Value simpler = rule(b, op)) {
        rewriter.replaceOp(op, simpler);
        return success();
      }
    return failure();
  }
};

struct SimplifyLayout : zerocc::impl::GraphSimplifyLayoutBase<SimplifyLayout> {
  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    patterns.add<Simplify>(&getContext());
    // Stopping early leaves a model that is only slower.
    (void)applyPatternsGreedily(getOperation(), std::move(patterns),
                                GreedyRewriteConfig().setUseTopDownTraversal());
    IRRewriter rewriter(&getContext());
    DominanceInfo dominance;
    eliminateCommonSubExpressions(rewriter, dominance, getOperation());
  }
};

} // namespace
