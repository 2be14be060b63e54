// Lowers element-wise arithmetic, random bits and reductions to scalar or vector ops.

#include "passes/codegen/Arithmetic.h"

#include "kernels/Random.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"

#include <cmath>
#include <limits>

using namespace mlir;

namespace zerocc::codegen {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

static bool isLowerable(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor || !tensor.hasStaticShape())
    return false;
  Type element = tensor.getElementType();
  return isa<Float32Type, BFloat16Type, Float16Type>(element) ||
         llvm::any_of(std::array{1U, 8U, 16U, 32U, 64U},
                      [&](unsigned bits) { return element.isSignlessInteger(bits); });
}

static bool isLowerable(Operation *op) {
  if (auto truncation = dyn_cast<arith::TruncFOp>(op))
    return truncation.getRoundingmode().value_or(arith::RoundingMode::to_nearest_even) ==
           arith::RoundingMode::to_nearest_even;
  return !isa<arith::ScalingExtFOp, arith::ScalingTruncFOp, math::ClampFOp, math::FPowIOp,
              math::IPowIOp, math::IsNormalOp>(op);
}

LogicalResult checkLowerable(graph::KernelOp kernel) {
  auto checkType = [](Value value) -> LogicalResult {
    if (isLowerable(value.getType()))
      return success();
    return emitError(value.getLoc(), "cannot generate code for ")
           << value.getType() << "; use a static tensor of f32, bf16, f16 or i32";
  };
  for (Value input : kernel.getInputs())
    if (failed(checkType(input)))
      return failure();
  for (Operation &op : kernel.getBody()->without_terminator()) {
    if (failed(checkType(op.getResult(0))))
      return failure();
    if (!isLowerable(&op))
      return op.emitOpError("has no generated code; write it with other arith and math ops");
  }
  return success();
}

//===--- Types and lanes ---===//

static Type withLanes(Type element, int64_t lanes) {
  return lanes == 1 ? element : VectorType::get({lanes}, element);
}

/// As many lanes of `element` as `value` has.
static Type like(Value value, Type element) { return withLanes(element, laneCount(value)); }

static Value bitsLike(Builder &b, Value value, uint32_t bits) {
  return splatConstant(b, b.getI32IntegerAttr(static_cast<int32_t>(bits)), laneCount(value));
}

/// An i32 op whose second operand is a constant.
template <typename OpTy>
static Value withBits(Builder &b, Value value, uint32_t bits) {
  return OpTy::create(b, value, bitsLike(b, value, bits));
}

static Value bitcast(Builder &b, Value value, Type element) {
  return arith::BitcastOp::create(b, like(value, element), value);
}

static Value isNan(Builder &b, Value value) {
  return arith::CmpFOp::create(b, arith::CmpFPredicate::UNO, value, value);
}

Type storageType(Type element) {
  return element.isBF16() ? IntegerType::get(element.getContext(), 16) : element;
}

Type registerType(Type element, int64_t lanes) {
  return withLanes(element.isFloat() ? Float32Type::get(element.getContext()) : element, lanes);
}

Value fromStorage(Builder &b, Value stored, Type element) {
  if (element.isF16())
    return arith::ExtFOp::create(b, like(stored, b.getF32Type()), stored);
  if (!element.isBF16())
    return stored;
  Value bits = arith::ExtUIOp::create(b, like(stored, b.getI32Type()), stored);
  return bitcast(b, withBits<arith::ShLIOp>(b, bits, 16), b.getF32Type());
}

Value toStorage(Builder &b, Value value, Type element) {
  if (element.isF16())
    return arith::TruncFOp::create(b, like(value, element), value);
  if (!element.isBF16())
    return value;
  Value bits = withBits<arith::ShRUIOp>(b, bitcast(b, value, b.getI32Type()), 16);
  return arith::TruncIOp::create(b, like(value, b.getI16Type()), bits);
}

int64_t laneCount(Value value) {
  auto type = dyn_cast<VectorType>(value.getType());
  return type ? type.getNumElements() : 1;
}

Value splat(Builder &b, Value scalar, int64_t lanes) {
  if (laneCount(scalar) == lanes)
    return scalar;
  return vector::BroadcastOp::create(b, withLanes(scalar.getType(), lanes), scalar);
}

Value splatConstant(Builder &b, TypedAttr scalar, int64_t lanes) {
  if (auto number = dyn_cast<FloatAttr>(scalar))
    scalar = b.getF32FloatAttr(number.getValue().convertToFloat());
  return splat(b, arith::ConstantOp::create(b, scalar), lanes);
}

Value laneSequence(Builder &b, Value first, int64_t step, int64_t lanes) {
  Value start = splat(b, arith::IndexCastUIOp::create(b, b.getI32Type(), first), lanes);
  if (lanes == 1)
    return start;
  auto steps = llvm::map_to_vector(llvm::seq(lanes),
                                   [&](int64_t lane) { return static_cast<int32_t>(lane * step); });
  return arith::AddIOp::create(b, start, arith::ConstantOp::create(b, b.getI32VectorAttr(steps)));
}

//===--- Elementwise ops ---===//

/// As `kernels::floatToBf16`. Processors that have an instruction for it flush subnormals.
static Value roundToBf16WithIntegers(Builder &b, Value value) {
  Value bits = bitcast(b, value, b.getI32Type());
  Value odd = withBits<arith::AndIOp>(b, withBits<arith::ShRUIOp>(b, bits, 16), 1);
  Value rounded = arith::AddIOp::create(b, withBits<arith::AddIOp>(b, bits, 0x7fff), odd);
  Value quiet = withBits<arith::OrIOp>(b, bits, 0x400000);
  Value chosen = arith::SelectOp::create(b, isNan(b, value), quiet, rounded);
  return bitcast(b, withBits<arith::AndIOp>(b, chosen, 0xffff0000), b.getF32Type());
}

static Value roundTo(Builder &b, Value value, Type element, bool convertsToBf16) {
  if (!element.isBF16() && !element.isF16())
    return value;
  if (element.isBF16() && !convertsToBf16)
    return roundToBf16WithIntegers(b, value);
  Value narrow = arith::TruncFOp::create(b, like(value, element), value);
  return arith::ExtFOp::create(b, value.getType(), narrow);
}

static Value safeDivisor(Builder &b, Value dividend, Value divisor, bool isSigned) {
  Type type = getElementTypeOrSelf(divisor);
  unsigned width = type.getIntOrFloatBitWidth();
  auto constant = [&](const APInt &number) {
    return splatConstant(b, b.getIntegerAttr(type, number), laneCount(divisor));
  };
  auto equals = [&](Value value, const APInt &number) -> Value {
    return arith::CmpIOp::create(b, arith::CmpIPredicate::eq, value, constant(number));
  };
  Value traps = equals(divisor, APInt::getZero(width));
  if (isSigned) {
    Value isLowest = equals(dividend, APInt::getSignedMinValue(width));
    Value overflows = arith::AndIOp::create(b, isLowest, equals(divisor, APInt::getAllOnes(width)));
    traps = arith::OrIOp::create(b, traps, overflows);
  }
  return arith::SelectOp::create(b, traps, constant(APInt(width, 1)), divisor);
}

static Value zeroUnlessItFits(Builder &b, Value number, unsigned width, bool isSigned) {
  auto constant = [&](float value) {
    return splatConstant(b, b.getF32FloatAttr(value), laneCount(number));
  };
  float end = std::ldexp(1.0F, static_cast<int>(isSigned ? width - 1 : width));
  Value isAbove =
      arith::CmpFOp::create(b, arith::CmpFPredicate::OGE, number, constant(isSigned ? -end : 0));
  Value isBelow = arith::CmpFOp::create(b, arith::CmpFPredicate::OLT, number, constant(end));
  return arith::SelectOp::create(b, arith::AndIOp::create(b, isAbove, isBelow), number,
                                 constant(0));
}

/// Replaces the operands for which `arith` defines no integer result. They would trap, or give
/// poison that no check of an index could catch.
static SmallVector<Value> definedOperands(Builder &b, Operation *op, ValueRange operands) {
  SmallVector<Value> defined(operands);
  Type type = graph::elementTypeOf(op->getResult(0));
  Value &last = defined.back();
  bool dividesSigned =
      isa<arith::DivSIOp, arith::CeilDivSIOp, arith::FloorDivSIOp, arith::RemSIOp>(op);
  if (dividesSigned || isa<arith::DivUIOp, arith::CeilDivUIOp, arith::RemUIOp>(op)) {
    last = safeDivisor(b, defined.front(), last, dividesSigned);
  } else if (isa<arith::ShLIOp, arith::ShRSIOp, arith::ShRUIOp>(op)) {
    IntegerAttr mask = b.getIntegerAttr(type, type.getIntOrFloatBitWidth() - 1);
    last = arith::AndIOp::create(b, last, splatConstant(b, mask, laneCount(last)));
  } else if (isa<arith::FPToSIOp, arith::FPToUIOp>(op)) {
    last = zeroUnlessItFits(b, last, type.getIntOrFloatBitWidth(), isa<arith::FPToSIOp>(op));
  }
  return defined;
}

static Value applyUnrounded(Builder &b, Operation *op, ValueRange operands) {
  Value first = operands.front();
  if (isa<arith::ExtFOp, arith::TruncFOp>(op))
    return first;
  if (isa<math::RsqrtOp>(op)) {
    // Both targets' own rsqrt is approximate.
    Value one = splatConstant(b, b.getF32FloatAttr(1), laneCount(first));
    return arith::DivFOp::create(b, one, math::SqrtOp::create(b, first));
  }
  if (isa<math::IsInfOp>(op)) {
    Value infinity = splatConstant(b, b.getF32FloatAttr(kInfinity), laneCount(first));
    return arith::CmpFOp::create(b, arith::CmpFPredicate::OEQ, math::AbsFOp::create(b, first),
                                 infinity);
  }
  NamedAttrList attributes(op->getAttrDictionary());
  for (StringRef promise : {"fastmath", "overflowFlags", "isExact"})
    attributes.erase(promise);
  Type type = registerType(graph::elementTypeOf(op->getResult(0)), laneCount(first));
  return b.create(OperationState(b.getLoc(), op->getName(), operands, type, attributes))
      ->getResult(0);
}

Value applyElementwise(Builder &b, Operation *op, ValueRange operands, bool convertsToBf16) {
  Type element = graph::elementTypeOf(op->getResult(0));
  if (isa<arith::BitcastOp>(op)) {
    Value stored = toStorage(b, operands.front(), graph::elementTypeOf(op->getOperand(0)));
    return fromStorage(b, bitcast(b, stored, storageType(element)), element);
  }
  Value result = applyUnrounded(b, op, definedOperands(b, op, operands));
  bool isExact = isa<arith::SelectOp, arith::NegFOp, math::AbsFOp>(op);
  return isExact ? result : roundTo(b, result, element, convertsToBf16);
}

//===--- Random numbers ---===//

static Value mixBits(Builder &b, Value x) {
  auto foldDown = [&](Value bits, uint32_t shift) -> Value {
    return arith::XOrIOp::create(b, bits, withBits<arith::ShRUIOp>(b, bits, shift));
  };
  x = withBits<arith::MulIOp>(b, foldDown(x, 16), kernels::kMixFirst);
  x = withBits<arith::MulIOp>(b, foldDown(x, 13), kernels::kMixSecond);
  return foldDown(x, 16);
}

RandomKey advance(Builder &b, RandomKey key, Value elements) {
  Type wide = b.getI64Type(), word = b.getI32Type();
  Value shift = arith::ConstantIntOp::create(b, 32, 64);
  Value low = arith::ExtUIOp::create(b, wide, key.low);
  Value high = arith::ShLIOp::create(b, arith::ExtUIOp::create(b, wide, key.high), shift);
  Value whole = arith::OrIOp::create(b, high, low);
  Value sum = arith::AddIOp::create(b, whole, arith::IndexCastUIOp::create(b, wide, elements));
  return {arith::TruncIOp::create(b, word, sum),
          arith::TruncIOp::create(b, word, arith::ShRUIOp::create(b, sum, shift))};
}

Value uniform(Builder &b, RandomKey key, Value salt, Value elements) {
  int64_t lanes = laneCount(elements);
  Value salted =
      arith::AddIOp::create(b, key.high, withBits<arith::MulIOp>(b, salt, kernels::kSaltStep));
  Value before = splat(b, mixBits(b, salted), lanes);
  Value after = splat(b, mixBits(b, withBits<arith::AddIOp>(b, salted, 1)), lanes);

  Value firstLow = splat(b, key.low, lanes), low = arith::AddIOp::create(b, elements, firstLow);
  Value carries = arith::CmpIOp::create(b, arith::CmpIPredicate::ult, low, firstLow);
  Value stream = arith::SelectOp::create(b, carries, after, before);
  Value bits = mixBits(b, arith::XOrIOp::create(b, mixBits(b, low), stream));
  Value top = withBits<arith::ShRUIOp>(b, bits, 8);
  Value whole = arith::SIToFPOp::create(b, like(top, b.getF32Type()), top);
  return arith::MulFOp::create(b, whole, splatConstant(b, b.getF32FloatAttr(0x1p-24F), lanes));
}

//===--- Reductions ---===//

Value reductionIdentity(Builder &b, graph::Reduction kind, int64_t lanes) {
  float identity = kind == graph::Reduction::Sum ? 0 : -kInfinity;
  return splatConstant(b, b.getF32FloatAttr(identity), lanes);
}

Value accumulate(Builder &b, graph::Reduction kind, Value total, Value next) {
  if (kind == graph::Reduction::Sum)
    return arith::AddFOp::create(b, total, next);
  // On x86 this keeps NaN in half the latency of `arith.maximumf`, which also orders the zeros.
  Value isLarger = arith::CmpFOp::create(b, arith::CmpFPredicate::OGT, next, total);
  Value larger = arith::SelectOp::create(b, isLarger, next, total);
  return arith::SelectOp::create(b, isNan(b, next), next, larger);
}

Value reduceLanes(Builder &b, graph::Reduction kind, Value lanes) {
  int64_t count = laneCount(lanes);
  if (count == 1)
    return lanes;
  auto take = [&](int64_t first, int64_t length) -> Value {
    if (length == 1)
      return vector::ExtractOp::create(b, lanes, first);
    return vector::ShuffleOp::create(b, lanes, lanes,
                                     llvm::to_vector(llvm::seq(first, first + length)));
  };
  int64_t half = count / 2;
  Value low = take(0, half), high = take(half, half);
  Value total = reduceLanes(b, kind, accumulate(b, kind, low, high));
  return count % 2 == 0 ? total : accumulate(b, kind, total, take(count - 1, 1));
}

} // namespace zerocc::codegen
