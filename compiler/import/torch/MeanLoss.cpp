#include "compiler/import/torch/MeanLoss.h"

#include "dialects/graph/Evaluator.h"
#include "passes/graph/Head.h"

using namespace mlir;
using namespace zerocc::graph;

namespace zerocc::torch {
namespace {

/// `first`, and all that it is computed from through the values that `follows` accepts.
SetVector<Value> sourcesOf(Value first, function_ref<bool(Value)> follows) {
  SetVector<Value> sources;
  sources.insert(first);
  for (size_t next = 0; next < sources.size(); ++next)
    if (Operation *op = sources[next].getDefiningOp())
      sources.insert_range(llvm::make_filter_range(op->getOperands(), follows));
  return sources;
}

bool isNumber(Value value) { return typeOf(value).getNumElements() == 1; }

Value unwrapped(Value value) {
  while (isa_and_present<ReshapeOp, StopGradientOp, arith::SIToFPOp, arith::FPToSIOp>(
      value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

/// Sees through what keeps a divisor from being 0: a clamp, a `where` or an epsilon.
Value unguarded(Value divisor) {
  constexpr double kLargestEpsilon = 1e-3;
  Value value = unwrapped(divisor);
  Operation *op = value.getDefiningOp();
  if (!isa_and_present<arith::SelectOp, arith::MaximumFOp, arith::MaxSIOp, arith::AddFOp>(op))
    return value;
  ValueRange pair = op->getOperands().take_back(2);
  for (unsigned side : {0, 1})
    if (std::optional<double> bound = splatOf(pair[side]);
        bound && std::abs(*bound) <= (isa<arith::AddFOp>(op) ? kLargestEpsilon : 1))
      return unwrapped(pair[1 - side]);
  return value;
}

/// `factor` times the sum of all of `terms`.
struct Total {
  Value terms;
  double factor = 1;
};

std::optional<Total> matchTotal(Value value) {
  Total total{value};
  if (std::optional<Scaled> scaled = matchScaled(value))
    total = {unwrapped(scaled->value), scaled->factor};
  Value outer = total.terms;
  for (ReduceOp sum;
       (sum = total.terms.getDefiningOp<ReduceOp>()) && sum.getKind() == Reduction::Sum;)
    total.terms = unwrapped(sum.getInput());
  // One label needs no sum.
  bool isFlag = isa_and_present<arith::UIToFPOp>(outer.getDefiningOp());
  return (total.terms != outer || isFlag) && total.factor > 0 ? std::optional(total) : std::nullopt;
}

/// The arguments that `value` depends on, or none if it depends on a parameter too.
SmallVector<Value> inputsAlone(Value value) {
  SetVector<Value> sources = sourcesOf(value, [](Value) { return true; });
  if (llvm::any_of(sources, [](Value source) { return source.getDefiningOp<ReadOp>(); }))
    return {};
  return llvm::filter_to_vector(sources, llvm::IsaPred<BlockArgument>);
}

/// The count that all means in `loss` divide by, or null if they have none or several.
Value findCount(Value loss) {
  SetVector<Value> counts;
  for (Value number : sourcesOf(loss, isNumber))
    if (auto division = number.getDefiningOp<arith::DivFOp>())
      if (Value count = unguarded(division.getRhs());
          matchTotal(count) && !inputsAlone(count).empty())
        counts.insert(count);
  return counts.size() == 1 ? counts[0] : Value();
}

/// The labels of which a row of the ignored one is allowed, and adds nothing to `count`.
plan::ColumnT *findLabels(Value count, Columns &columns) {
  for (Columns::Column &column : columns.all) {
    plan::ColumnT &labels = column.description;
    if (labels.bounds.empty() ||
        !llvm::all_of(labels.bounds, std::mem_fn(&plan::Bounds::ignorable)))
      continue;
    Evaluator evaluator;
    evaluator.bind(column.argument, {SmallVector<int64_t>(shapeOf(column.argument).size(), 1),
                                     {static_cast<double>(labels.ignored)}});
    if (const Table *terms = evaluator.evaluate(matchTotal(count)->terms);
        terms && terms->elements == std::vector{0.0})
      return &labels;
  }
  return nullptr;
}

} // namespace

bool isBareSum(Value loss) {
  Value value = unwrapped(loss);
  return value.getDefiningOp<CrossEntropyOp>() || (!matchScaled(value) && matchTotal(value));
}

SplitLoss splitLoss(Value loss, Value share, Columns &columns) {
  Scope &b = Scope::current();
  auto rows = static_cast<double>(columns.rows());
  auto asScalar = [&](Value number) { return b.reshape(b.convert(number, b.getF32Type()), 1); };
  Value found = findCount(loss);
  if (!found) {
    Value count = b.mul(share, rows);
    return {b.mul(asScalar(loss), count), count};
  }

  Total total = *matchTotal(found);
  SplitLoss split{.count = asScalar(found),
                  .countPerRow = total.factor *
                                 static_cast<double>(typeOf(total.terms).getNumElements()) / rows};
  auto division = unwrapped(loss).getDefiningOp<arith::DivFOp>();
  if (division && unguarded(division.getRhs()) == found) {
    split.sum = asScalar(division.getLhs());
    if (plan::ColumnT *labels = findLabels(found, columns)) {
      labels->drops_rows = true;
      return split;
    }
  } else {
    split.sum = b.mul(asScalar(loss), split.count);
  }
  return {b.mul(split.sum, share), b.mul(split.count, share), split.countPerRow};
}

} // namespace zerocc::torch
