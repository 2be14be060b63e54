// The rules by which each op carries rows from its operands to its results.

#include "compiler/import/torch/RowFlow.h"

#include "compiler/import/torch/Scope.h"

#include "llvm/ADT/TypeSwitch.h"

#include <fmt/format.h>

#include <set>

using namespace mlir;
using namespace zerocc::graph;

namespace zerocc::torch {
namespace {

/// How many elements apart the rows are, if `tensor` has them `at` an axis.
int64_t strideOf(Value tensor, RowFlow::Axis at) {
  return llvm::product_of(shapeOf(tensor).drop_front(at.axis + 1)) * at.step;
}

/// Whether a count that takes `length` strides of `outer` holds all rounds of one of `rows` strides
/// of `inner`.
bool holdsRows(int64_t outer, int64_t length, int64_t inner, int64_t rows) {
  return inner % outer == 0 && outer * length % (inner * rows) == 0;
}

/// The one stride that all who have any agree on, or else nothing.
std::optional<int64_t> commonStride(ArrayRef<int64_t> strides) {
  int64_t common = *llvm::max_element(strides);
  bool agree = llvm::all_of(strides, [&](int64_t each) { return each == 0 || each == common; });
  return agree ? std::optional(common) : std::nullopt;
}

/// Whether multiplying the operands of `op` by n does the same to its result, or nothing to a
/// comparison's.
bool scalesWithOperands(Operation *op) {
  return isa<arith::AddFOp, arith::AddIOp, arith::SubFOp, arith::SubIOp, arith::NegFOp,
             math::AbsFOp, arith::MaximumFOp, arith::MinimumFOp, arith::MaxSIOp, arith::MinSIOp,
             arith::SelectOp, arith::CmpFOp, arith::CmpIOp, arith::SIToFPOp, arith::FPToSIOp,
             StopGradientOp>(op);
}

} // namespace

RowFlow::RowFlow(Block &body, ArrayRef<Value> columns, int64_t rows)
    : rows(rows), columns(columns) {
  // One row is either real or filler.
  if (rows == 1)
    return;
  for (Value column : columns)
    states[column].stride = typeOf(column).getNumElements() / rows;

  for (Operation &op : body.without_terminator()) {
    State state;
    bool isFollowed = false;
    for (Value operand : op.getOperands()) {
      State source = states.lookup(operand);
      state.meeting = state.meeting ? state.meeting : source.meeting;
      isFollowed |= source.stride != 0 || source.degree != 0;
    }
    if (isFollowed && !state.meeting)
      state = follow(&op).value_or(State{.meeting = &op});
    for (Value result : op.getResults())
      states[result] = state;
  }
}

std::string RowFlow::obstacle(Value loss) const {
  State state = states.lookup(loss);
  if (!state.meeting)
    return state.degree == 0 ? "" : "that is not a mean over the rows";
  auto place = state.meeting->getLoc()->findInstanceOf<FileLineColLoc>();
  std::string where =
      place ? fmt::format(" at {}:{}", place.getFilename().str(), place.getLine()) : "";

  if (auto division = dyn_cast<arith::DivFOp>(state.meeting))
    if (std::optional<double> divisor = splatOf(division.getRhs()))
      return fmt::format("it divides a sum by {}{}, which may or may not count the rows", *divisor,
                         where);
  return "its rows affect each other" + where;
}

/// Absent if `tensor` has no rows, or has them spread over several axes.
std::optional<RowFlow::Axis> RowFlow::axisOf(Value tensor) const {
  int64_t stride = states.lookup(tensor).stride;
  for (int64_t axis = 0; stride != 0 && axis < typeOf(tensor).getRank(); ++axis)
    if (int64_t unit = strideOf(tensor, {axis, 1});
        holdsRows(unit, shapeOf(tensor)[axis], stride, rows))
      return Axis{axis, stride / unit};
  return {};
}

RowFlow::Outcome RowFlow::follow(Operation *op) {
  if (isElementwise(op) || isa<StopGradientOp, SigmoidOp, DropoutOp>(op))
    return followElementwise(op);
  Value input = op->getOperand(0), result = op->getResult(0);
  State state = states.lookup(input);
  if (isa<ReshapeOp>(op))
    return state;

  // The other ops work along axes, so the rows must lie along one.
  for (Value operand : op->getOperands()) {
    State source = states.lookup(operand);
    bool movesOrAdds = isa<BroadcastOp, TransposeOp, SliceOp, ReduceOp>(op);
    if ((source.stride != 0 && !axisOf(operand)) || (source.degree != 0 && !movesOrAdds))
      return {};
  }
  std::optional<Axis> at = axisOf(input);
  auto movedTo = [&](int64_t axis) {
    state.stride = strideOf(result, {axis, at->step});
    return state;
  };

  return TypeSwitch<Operation *, Outcome>(op)
      .Case([&](BroadcastOp) {
        return at ? movedTo(at->axis + typeOf(result).getRank() - typeOf(input).getRank()) : state;
      })
      .Case([&](TransposeOp transpose) {
        ArrayRef<int64_t> order = transpose.getPermutation();
        return at ? movedTo(llvm::find(order, at->axis) - order.begin()) : state;
      })
      .Case([&](SoftmaxOp) { return at->axis + 1 < typeOf(input).getRank() ? state : Outcome(); })
      .Case([&](SliceOp slice) { return followRange(op, slice.getAxis(), slice.getStart()); })
      .Case([&](ConcatOp concat) { return followRange(op, concat.getAxis(), 0); })
      .Case([&](ReduceOp reduce) { return followReduce(reduce); })
      .Case([&](CrossEntropyOp loss) { return followLoss(loss); })
      .Case([&](MatmulOp product) { return followMatmul(product); })
      .Case<GatherOp, WindowsOp>([&](auto) { return followGather(op); })
      .Case([&](ScatterAddOp scatter) { return followScatter(scatter); })
      .Default([](Operation *) { return Outcome(); });
}

RowFlow::Outcome RowFlow::followElementwise(Operation *op) {
  auto sources = llvm::map_to_vector(op->getOperands(), [&](Value x) { return states.lookup(x); });
  std::optional<int64_t> stride =
      commonStride(llvm::map_to_vector(sources, std::mem_fn(&State::stride)));
  if (!stride)
    return {};
  State state{.stride = *stride};
  auto *total = llvm::find_if(sources, [](State source) { return source.degree != 0; });
  if (total == sources.end())
    return state;
  state.terms = state.stride == 0 ? total->terms : 1;
  state.summed = total->summed;
  state.laterTerms = total->laterTerms;

  if (isa<arith::MulFOp, arith::MulIOp>(op)) {
    state.degree = sources[0].degree + sources[1].degree;
    return state;
  }
  if (auto division = dyn_cast<arith::DivFOp>(op)) {
    state.degree = sources[0].degree - sources[1].degree;
    return followDivision(division, state);
  }

  // A total goes only with another, or with a number that is too small to be a count of rows, such
  // as one that keeps a divisor from 0.
  for (Value operand : op->getOperands().drop_front(isa<arith::SelectOp>(op))) {
    bool isSmall = std::abs(splatOf(operand).value_or(INFINITY)) < static_cast<double>(rows);
    if (!scalesWithOperands(op) || (states.lookup(operand).degree != total->degree && !isSmall))
      return {};
  }
  state.degree = isa<arith::CmpFOp, arith::CmpIOp>(op) ? 0 : total->degree;
  return state;
}

/// Export has turned `len(x)`, and the count of a mean, into plain numbers. `state` is the result's
/// if the divisor is no such count.
RowFlow::Outcome RowFlow::followDivision(arith::DivFOp op, State state) {
  double divisor = splatOf(op.getRhs()).value_or(0);
  bool mayCountRows = state.degree == 1 && divisor > 0 &&
                      std::fmod(divisor, static_cast<double>(rows)) == 0 &&
                      std::fmod(static_cast<double>(state.terms), divisor) == 0;
  if (!mayCountRows)
    return state;

  auto count = static_cast<int64_t>(divisor);
  if (op->hasAttr(kWrittenAttr)) {
    if (!surelyCountsRows(count, state))
      return {};
  } else if (count <= state.laterTerms) {
    // An operator counts what it has added itself, which in `x.sum(0).mean()` is not the rows.
    return state;
  }
  means.push_back(op);
  state.degree = 0;
  return state;
}

/// Whether some of the lengths that one row of `tensor` has multiply to `number`.
bool RowFlow::isProductOfOtherAxes(int64_t number, Value tensor) const {
  std::optional<Axis> at = axisOf(tensor);
  if (!at)
    return false;
  SmallVector<int64_t> lengths(shapeOf(tensor));
  lengths[at->axis] /= rows;

  std::set<int64_t> products{1};
  for (int64_t length : lengths)
    for (int64_t product : llvm::to_vector(products))
      products.insert(product * length);
  return products.contains(number);
}

/// Whether `divisor` is the rows times other axes of the terms of `total`, and cannot be explained
/// without the rows, as the length of a sequence could be.
bool RowFlow::surelyCountsRows(int64_t divisor, const State &total) const {
  // A sum merges its axes first, and may be one of several.
  SmallVector<Value> terms{total.summed};
  while (isa_and_present<ReshapeOp, ReduceOp>(terms.back().getDefiningOp()))
    terms.push_back(terms.back().getDefiningOp()->getOperand(0));

  auto anyGives = [&](ArrayRef<Value> tensors, int64_t number) {
    return llvm::any_of(tensors, [&](Value each) { return isProductOfOtherAxes(number, each); });
  };
  bool withRows = anyGives(terms, divisor / rows) || anyGives(columns, divisor / rows);
  return withRows && !anyGives(terms, divisor) && !anyGives(columns, divisor);
}

/// A slice or a concatenation. Along the rows' own axis, it must keep to whole micro-batches.
RowFlow::Outcome RowFlow::followRange(Operation *op, int64_t axis, int64_t start) const {
  auto places = llvm::map_to_vector(op->getOperands(), [&](Value x) { return axisOf(x); });
  auto *first = llvm::find_if(places, [](std::optional<Axis> at) { return at.has_value(); });
  State state = states.lookup(op->getOperand(0));
  if (first == places.end())
    return state;

  Axis at = **first;
  if (llvm::any_of(places, [&](auto other) { return other ? other != at : at.axis == axis; }))
    return {};
  Value result = op->getResult(0);
  if (int64_t round = at.step * rows;
      at.axis == axis && (start % round != 0 || shapeOf(result)[axis] % round != 0))
    return {};
  state.stride = strideOf(result, at);
  return state;
}

RowFlow::Outcome RowFlow::followReduce(ReduceOp op) {
  State state = states.lookup(op.getInput());
  std::optional<Axis> at = axisOf(op.getInput());
  auto axis = static_cast<int64_t>(op.getAxis());
  bool adds = op.getKind() == Reduction::Sum;
  state.terms *= adds ? shapeOf(op.getInput())[axis] : 1;
  if (!at || at->axis != axis) {
    state.stride = at ? strideOf(op, *at) : 0;
    state.laterTerms *= adds ? shapeOf(op.getInput())[axis] : 1;
    return state;
  }

  if (!adds)
    return {};
  sums.emplace_back(op, *at);
  return State{.degree = state.degree + 1, .terms = state.terms, .summed = op.getInput()};
}

RowFlow::Outcome RowFlow::followLoss(CrossEntropyOp op) {
  std::optional<Axis> logits = axisOf(op.getLogits()), targets = axisOf(op.getTargets());
  Axis at = logits ? *logits : *targets;
  if (at.axis != 0 || targets.value_or(at) != at)
    return {};
  sums.emplace_back(op, at);
  return State{.degree = 1, .terms = shapeOf(op.getLogits())[0], .summed = op.getLogits()};
}

RowFlow::Outcome RowFlow::followMatmul(MatmulOp op) const {
  int64_t firstOfMatrix = op.getType().getRank() - 2;
  SmallVector<int64_t> strides;
  for (auto [side, isTransposed] :
       llvm::enumerate(std::array<bool, 2>{op.getTransposeLhs(), op.getTransposeRhs()})) {
    std::optional<Axis> at = axisOf(op->getOperand(side));
    if (at && at->axis >= firstOfMatrix) {
      // The left operand gives the result its first axis, and the right one its second.
      bool isKept = at->axis == firstOfMatrix + (side != isTransposed);
      if (!isKept)
        return {};
      at->axis = firstOfMatrix + static_cast<int64_t>(side);
    }
    strides.push_back(at ? strideOf(op, *at) : 0);
  }
  std::optional<int64_t> stride = commonStride(strides);
  return stride ? State{.stride = *stride} : Outcome();
}

RowFlow::Outcome RowFlow::followGather(Operation *op) const {
  Value table = op->getOperand(0);
  int64_t width = shapeOf(table)[1], fromTable = 0;
  if (std::optional<Axis> at = axisOf(table); at && at->axis == 1) {
    fromTable = at->step;
  } else if (at) {
    // Each row must look among its own part of the table.
    for (KeptAxis kept : Scope::keptAxesOf(op))
      if (holdsRows(kept.tableStride, kept.length, at->step, rows))
        fromTable = at->step / kept.tableStride * kept.indexStride * width;
    if (fromTable == 0)
      return {};
  }
  std::optional<int64_t> stride =
      commonStride({fromTable, states.lookup(op->getOperand(1)).stride * width});
  return stride ? State{.stride = *stride} : Outcome();
}

RowFlow::Outcome RowFlow::followScatter(ScatterAddOp op) const {
  int64_t width = shapeOf(op)[1];
  std::optional<int64_t> ofUpdates = commonStride(
      {states.lookup(op.getUpdates()).stride, states.lookup(op.getIndices()).stride * width});
  if (!ofUpdates)
    return {};

  // Rows that lie along the width stay there, and others must write to their own part.
  std::optional<int64_t> written = *ofUpdates < width ? ofUpdates : std::nullopt;
  for (KeptAxis kept : Scope::keptAxesOf(op))
    if (*ofUpdates >= width && holdsRows(kept.indexStride, kept.length, *ofUpdates / width, rows))
      written = *ofUpdates / kept.indexStride * kept.tableStride;
  if (!written)
    return {};

  // Updates that belong to no row would otherwise reach one by its number.
  std::optional<Axis> at = axisOf(op.getDestination());
  auto keepsRows = [&](KeptAxis kept) {
    return holdsRows(kept.tableStride, kept.length, at->step, rows);
  };
  if (at && at->axis == 0 && llvm::none_of(Scope::keptAxesOf(op), keepsRows))
    return {};
  std::optional<int64_t> stride =
      commonStride({*written, states.lookup(op.getDestination()).stride});
  return stride ? State{.stride = *stride} : Outcome();
}

} // namespace zerocc::torch
