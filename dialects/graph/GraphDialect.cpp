// Registers the `graph` ops, says which of them can be fused, and folds needless data movement.

#include "dialects/graph/Backward.h"
#include "dialects/graph/LibraryCall.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace zerocc::graph;

#include "dialects/graph/GraphDialect.cpp.inc"
#include "dialects/graph/GraphEnums.cpp.inc"
#include "dialects/graph/GraphInterfaces.cpp.inc"
#define GET_OP_CLASSES
#include "dialects/graph/GraphOps.cpp.inc"

void GraphDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "dialects/graph/GraphOps.cpp.inc"
      >();
  addInterfaces<AcceptedCalls>();
  attachElementwiseDerivatives(*getContext());
}

bool zerocc::graph::isElementwise(Operation *op) {
  return isa_and_present<arith::ArithDialect, math::MathDialect>(op->getDialect()) &&
         op->hasTrait<OpTrait::Elementwise>() && op->getNumResults() == 1 &&
         isa<RankedTensorType>(op->getResult(0).getType());
}

bool zerocc::graph::isFusable(Operation *op) {
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return isa<SplatElementsAttr>(constant.getValue());
  return isElementwise(op) || isa<IotaOp, RandomOp, BroadcastOp, ReshapeOp, TransposeOp, SliceOp,
                                  ConcatOp, GatherOp, ReduceOp>(op);
}

std::optional<double> zerocc::graph::splatOf(Value tensor) {
  auto constant = tensor.getDefiningOp<arith::ConstantOp>();
  auto splat = constant ? dyn_cast<SplatElementsAttr>(constant.getValue()) : SplatElementsAttr();
  if (!splat)
    return {};
  if (isa<FloatType>(splat.getElementType()))
    return splat.getSplatValue<APFloat>().convertToDouble();
  return splat.getSplatValue<APInt>().roundToDouble(
      /*isSigned=*/!splat.getElementType().isInteger(1));
}

/// An op that leaves the shape alone moves nothing.
static OpFoldResult foldSameShape(Operation *op) {
  Value input = op->getOperand(0);
  return input.getType() == op->getResult(0).getType() ? input : Value();
}

/// Of two such ops in a row, the second can do the work of both.
template <typename OpTy>
static OpFoldResult foldChain(OpTy op) {
  if (auto earlier = op.getInput().template getDefiningOp<OpTy>()) {
    op.getInputMutable().assign(earlier.getInput());
    OpFoldResult same = foldSameShape(op);
    return same ? same : op.getResult();
  }
  return foldSameShape(op);
}

OpFoldResult BroadcastOp::fold(FoldAdaptor) { return foldChain(*this); }
OpFoldResult ReshapeOp::fold(FoldAdaptor) { return foldChain(*this); }
OpFoldResult SliceOp::fold(FoldAdaptor) { return foldSameShape(*this); }
OpFoldResult ConcatOp::fold(FoldAdaptor) { return foldSameShape(*this); }
OpFoldResult ReduceOp::fold(FoldAdaptor) { return foldSameShape(*this); }

OpFoldResult TransposeOp::fold(FoldAdaptor) {
  auto earlier = getInput().getDefiningOp<TransposeOp>();
  if (earlier) {
    setPermutation(applyPermutation(earlier.getPermutation(), getPermutation()));
    getInputMutable().assign(earlier.getInput());
  }
  if (llvm::is_sorted(getPermutation()))
    return getInput();
  return earlier ? getResult() : Value();
}

RankedTensorType ParameterOp::getMatrixType() {
  if (getChosen() == 0)
    return getType();
  int64_t pieces = getPieces() ? getPieces()->size() : 1;
  return getType().clone({getType().getDimSize(1) / pieces, getType().getDimSize(2)});
}
