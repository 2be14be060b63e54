// The rule of interval arithmetic for each op.

#include "passes/graph/Intervals.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace zerocc;
using namespace zerocc::graph;

constexpr int kDeepest = 512;

static Interval spanning(std::initializer_list<double> numbers) {
  // Zero times infinity could be anything.
  if (llvm::any_of(numbers, [](double number) { return std::isnan(number); }))
    return {};
  return {std::min(numbers), std::max(numbers)};
}

static Interval hull(Interval a, Interval b) {
  return spanning({a.least, a.most, b.least, b.most});
}
static Interval negated(Interval a) { return {-a.most, -a.least}; }
static Interval sum(Interval a, Interval b) {
  return spanning({a.least + b.least, a.most + b.most});
}
static Interval product(Interval a, Interval b) {
  return spanning({a.least * b.least, a.least * b.most, a.most * b.least, a.most * b.most});
}

static Interval magnitude(Interval a) {
  return {std::max({a.least, -a.most, 0.0}), std::max(-a.least, a.most)};
}

/// Of integers, rounded either way. A divisor of 0 counts as 1.
static Interval quotient(Interval a, Interval b) {
  if (b.least < 1)
    return hull(a, negated(a));
  Interval exact = product(a, {1 / b.most, 1 / b.least});
  return {std::floor(exact.least), std::ceil(exact.most)};
}

static Interval ofConstant(Attribute value) {
  auto dense = dyn_cast<DenseIntElementsAttr>(value);
  if (!dense)
    return {};
  int32_t least = INT32_MAX, most = INT32_MIN;
  for (int32_t element : dense.getValues<int32_t>()) {
    least = std::min(least, element);
    most = std::max(most, element);
  }
  return {static_cast<double>(least), static_cast<double>(most)};
}

static Interval ofType(Type element) {
  if (element.isInteger(1))
    return {0, 1};
  return element.isInteger() ? Interval{INT32_MIN, INT32_MAX} : Interval();
}

Interval IntervalAnalysis::ofResult(Operation *op) {
  auto operand = [&](unsigned index) { return of(op->getOperand(index)); };
  auto times = [](Interval each, int64_t count) {
    return product(each, spanning({static_cast<double>(count)}));
  };
  const Interval zero{0, 0};

  return TypeSwitch<Operation *, Interval>(op)
      .Case([](ConstantOp table) { return ofConstant(table.getValue()); })
      .Case([](IotaOp iota) {
        return Interval{0, static_cast<double>(shapeOf(iota)[iota.getAxis()] - 1)};
      })
      .Case([](RandomOp) { return Interval{0, 1}; })
      .Case<ReshapeOp, TransposeOp, BroadcastOp, SliceOp, StopGradientOp, arith::SIToFPOp>(
          [&](auto) { return operand(0); })
      .Case<arith::UIToFPOp, arith::ExtUIOp>(
          [&](auto) { return operand(0).least >= 0 ? operand(0) : Interval(); })
      // Both give 0 where they have no other answer.
      .Case<GatherOp, arith::FPToSIOp>([&](auto) { return hull(operand(0), zero); })
      .Case([&](ConcatOp concat) {
        Interval all = operand(0);
        for (Value part : concat.getInputs())
          all = hull(all, of(part));
        return all;
      })
      .Case([&](arith::SelectOp) { return hull(operand(1), operand(2)); })
      .Case<arith::AddIOp, arith::AddFOp>([&](auto) { return sum(operand(0), operand(1)); })
      .Case<arith::SubIOp, arith::SubFOp>(
          [&](auto) { return sum(operand(0), negated(operand(1))); })
      .Case<arith::MulIOp, arith::MulFOp>([&](auto) { return product(operand(0), operand(1)); })
      .Case<arith::DivSIOp, arith::FloorDivSIOp>(
          [&](auto) { return quotient(operand(0), operand(1)); })
      .Case([&](arith::NegFOp) { return negated(operand(0)); })
      .Case([&](math::AbsFOp) { return magnitude(operand(0)); })
      .Case([&](arith::MaxSIOp) {
        Interval a = operand(0), b = operand(1);
        return Interval{std::max(a.least, b.least), std::max(a.most, b.most)};
      })
      .Case([&](arith::MinSIOp) {
        Interval a = operand(0), b = operand(1);
        return Interval{std::min(a.least, b.least), std::min(a.most, b.most)};
      })
      .Case([&](ReduceOp reduce) {
        int64_t length = shapeOf(reduce.getInput())[reduce.getAxis()];
        return reduce.getKind() == Reduction::Sum ? times(operand(0), length) : operand(0);
      })
      .Case([&](ScatterAddOp scatter) {
        int64_t updates = typeOf(scatter.getIndices()).getNumElements();
        return sum(operand(0), times(hull(operand(2), zero), updates));
      })
      .Default([](Operation *) { return Interval(); });
}

Interval IntervalAnalysis::of(Value tensor) {
  if (auto entry = known.find(tensor); entry != known.end())
    return entry->second;
  if (std::optional<double> number = splatOf(tensor))
    return spanning({*number});

  Interval found;
  if (Operation *op = tensor.getDefiningOp(); op && depth < kDeepest) {
    ++depth;
    found = ofResult(op);
    --depth;
  }

  // An integer that may have wrapped around could be any.
  Interval possible = ofType(elementTypeOf(tensor));
  return known[tensor] = possible.contains(found) ? found : possible;
}
