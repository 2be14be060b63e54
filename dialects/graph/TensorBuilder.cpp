// Infers result types and inserts broadcasts for the expressions of TensorBuilder.h.

#include "dialects/graph/TensorBuilder.h"

#include "mlir/Dialect/Traits.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace zerocc::graph;

static int64_t absoluteAxis(Value tensor, int64_t axis) {
  return axis < 0 ? axis + typeOf(tensor).getRank() : axis;
}

RankedTensorType zerocc::graph::withLength(Value tensor, int64_t axis, int64_t length) {
  SmallVector<int64_t> shape(shapeOf(tensor));
  shape[axis] = length;
  return typeOf(tensor).clone(shape);
}

static SmallVector<int64_t> commonShape(ArrayRef<int64_t> shape, Operand operand) {
  if (!operand.tensor)
    return SmallVector<int64_t>(shape);
  SmallVector<int64_t> common;
  [[maybe_unused]] bool compatible =
      OpTrait::util::getBroadcastedShape(shape, shapeOf(operand.tensor), common);
  assert(compatible && "operands do not broadcast");
  return common;
}

Value TensorBuilder::splat(RankedTensorType type, double number) {
  Type element = type.getElementType();
  Attribute scalar = isa<FloatType>(element)
                         ? Attribute(getFloatAttr(element, number))
                         : Attribute(getIntegerAttr(element, static_cast<int64_t>(number)));
  return arith::ConstantOp::create(*this, DenseElementsAttr::get(type, scalar));
}

Value TensorBuilder::table(ArrayRef<float> values) {
  auto type = RankedTensorType::get({std::ssize(values)}, getF32Type());
  return ConstantOp::create(*this, type, DenseElementsAttr::get(type, values));
}

Value TensorBuilder::iota(Shape shape, int64_t axis) {
  return IotaOp::create(*this, RankedTensorType::get(shape, getI32Type()),
                        axis < 0 ? axis + shape.size() : axis);
}

Value TensorBuilder::expand(Operand operand, RankedTensorType type) {
  return operand.tensor ? broadcast(operand.tensor, type.getShape()) : splat(type, operand.number);
}

std::pair<Value, Value> TensorBuilder::align(Operand lhs, Operand rhs) {
  RankedTensorType type = typeOf(lhs.tensor ? lhs.tensor : rhs.tensor);
  type = type.clone(commonShape(type.getShape(), rhs));
  return {expand(lhs, type), expand(rhs, type)};
}

template <typename FloatOp, typename IntegerOp>
Value TensorBuilder::binary(Operand lhs, Operand rhs) {
  auto [a, b] = align(lhs, rhs);
  if (isa<FloatType>(elementTypeOf(a)))
    return FloatOp::create(*this, a, b);
  return IntegerOp::create(*this, a, b);
}

Value TensorBuilder::add(Operand lhs, Operand rhs) {
  return binary<arith::AddFOp, arith::AddIOp>(lhs, rhs);
}
Value TensorBuilder::sub(Operand lhs, Operand rhs) {
  return binary<arith::SubFOp, arith::SubIOp>(lhs, rhs);
}
Value TensorBuilder::mul(Operand lhs, Operand rhs) {
  return binary<arith::MulFOp, arith::MulIOp>(lhs, rhs);
}
Value TensorBuilder::div(Operand lhs, Operand rhs) {
  return binary<arith::DivFOp, arith::DivSIOp>(lhs, rhs);
}

Value TensorBuilder::compare(arith::CmpFPredicate forFloats, arith::CmpIPredicate forIntegers,
                             Operand lhs, Operand rhs) {
  auto [a, b] = align(lhs, rhs);
  if (isa<FloatType>(elementTypeOf(a)))
    return arith::CmpFOp::create(*this, forFloats, a, b);
  return arith::CmpIOp::create(*this, forIntegers, a, b);
}

Value TensorBuilder::equal(Operand lhs, Operand rhs) {
  return compare(arith::CmpFPredicate::OEQ, arith::CmpIPredicate::eq, lhs, rhs);
}
Value TensorBuilder::less(Operand lhs, Operand rhs) {
  return compare(arith::CmpFPredicate::OLT, arith::CmpIPredicate::slt, lhs, rhs);
}

Value TensorBuilder::select(Value condition, Operand ifTrue, Operand ifFalse) {
  Value typed = ifTrue.tensor ? ifTrue.tensor : ifFalse.tensor;
  auto type = RankedTensorType::get(commonShape(commonShape(shapeOf(condition), ifTrue), ifFalse),
                                    typed ? elementTypeOf(typed) : getF32Type());
  Value mask = broadcast(condition, type.getShape());
  Value chosen = expand(ifTrue, type);
  return arith::SelectOp::create(*this, mask, chosen, expand(ifFalse, type));
}

Value TensorBuilder::convert(Value input, Type elementType) {
  Type from = elementTypeOf(input);
  RankedTensorType type = typeOf(input).clone(elementType);
  if (from == elementType)
    return input;
  if (from.isInteger(1))
    return arith::UIToFPOp::create(*this, type, input);
  if (from.isInteger())
    return arith::SIToFPOp::create(*this, type, input);
  if (elementType.isF32())
    return arith::ExtFOp::create(*this, type, input);
  return createOrFold<arith::TruncFOp>(type, convert(input, getF32Type()));
}

Value TensorBuilder::broadcast(Value input, Shape shape) {
  if (shapeOf(input) == shape)
    return input;
  return createOrFold<BroadcastOp>(typeOf(input).clone(shape), input);
}

Value TensorBuilder::reshape(Value input, Shape shape) {
  return createOrFold<ReshapeOp>(typeOf(input).clone(shape), input);
}

Value TensorBuilder::transpose(Value input, Shape permutation) {
  return createOrFold<TransposeOp>(
      typeOf(input).clone(applyPermutation(shapeOf(input), permutation)), input, permutation);
}

Value TensorBuilder::slice(Value input, int64_t axis, int64_t start, int64_t length) {
  axis = absoluteAxis(input, axis);
  return createOrFold<SliceOp>(withLength(input, axis, length), input, axis, start);
}

Value TensorBuilder::concat(ValueRange inputs, int64_t axis) {
  axis = absoluteAxis(inputs[0], axis);
  int64_t length = 0;
  for (Value input : inputs)
    length += shapeOf(input)[axis];
  return createOrFold<ConcatOp>(withLength(inputs[0], axis, length), inputs, axis);
}

Value TensorBuilder::joinTiles(ValueRange tiles) {
  Value whole = concat(tiles, 0);
  if (tiles.size() > 1)
    whole.getDefiningOp<ConcatOp>().setTiles(true);
  return whole;
}

Value TensorBuilder::gather(Value table, Value indices, std::optional<int64_t> frozenRow) {
  SmallVector<int64_t> shape(shapeOf(indices));
  shape.push_back(shapeOf(table).back());
  return GatherOp::create(*this, typeOf(table).clone(shape), table, indices,
                          frozenRow ? getI64IntegerAttr(*frozenRow) : IntegerAttr());
}

Value TensorBuilder::gatherSum(Value table, Value indices, Value readers) {
  return GatherSumOp::create(*this, withLength(table, 0, shapeOf(indices)[0]), table, indices,
                             readers);
}

Value TensorBuilder::reduce(Reduction kind, Value input, int64_t axis) {
  axis = absoluteAxis(input, axis);
  return createOrFold<ReduceOp>(withLength(input, axis, 1), input, kind, axis);
}

Value TensorBuilder::mean(Value input, int64_t axis) {
  return div(sum(input, axis), static_cast<double>(shapeOf(input)[absoluteAxis(input, axis)]));
}

Value TensorBuilder::sumTo(Value input, Shape shape) {
  Value total = convert(input, getF32Type());
  int64_t rank = typeOf(input).getRank(), added = rank - std::ssize(shape);
  for (int64_t axis : llvm::reverse(llvm::seq(rank)))
    if (axis < added || shape[axis - added] == 1)
      total = sum(total, axis);
  return reshape(convert(total, elementTypeOf(input)), shape);
}

Value TensorBuilder::matmul(Value lhs, Value rhs, const MatmulOptions &options) {
  SmallVector<int64_t> shape(shapeOf(lhs).drop_back(2));
  shape.push_back(shapeOf(lhs).take_back(2)[options.transposeLhs]);
  shape.push_back(shapeOf(rhs).take_back(2)[!options.transposeRhs]);
  return MatmulOp::create(*this, typeOf(options.addend ? options.addend : lhs).clone(shape), lhs,
                          rhs, options.addend, options.transposeLhs, options.transposeRhs,
                          APFloat(options.alpha), APFloat(options.beta));
}

Value TensorBuilder::attention(Value query, Value key, Value value,
                               const AttentionOptions &options) {
  Shape shape = shapeOf(query);
  auto statistics = RankedTensorType::get({shape[0], shape[2], shape[1]}, getF32Type());
  return AttentionOp::create(*this, query.getType(), statistics, query, key, value,
                             options.segments, options.dropout > 0 ? options.keys : Value(),
                             APFloat(options.scale), options.causal, options.window,
                             APFloat(options.dropout), /*salt=*/0, /*tiled=*/false,
                             APFloat(options.softcap))
      .getOutput();
}

Value TensorBuilder::dropout(Value input, Value keys, float rate) {
  if (rate == 0)
    return input;
  return DropoutOp::create(*this, input.getType(), input, keys, APFloat(rate), /*salt=*/0);
}
