// Emits the loops of a kernel's reductions, along rows or down columns.

#include "passes/codegen/Emitter.h"

using namespace mlir;
using namespace zerocc::graph;

namespace zerocc::codegen {

Value Emitter::reduce(ReduceOp op, const Elements &elements, const Position &position) {
  SmallVector<ReduceOp> group = shape.companions(op);
  auto elementsOfTrip = [&](const Index &trip) {
    Position source = position;
    source.indices[op.getAxis()] = trip;
    return elementsAt(shapeOf(op.getInput()), source);
  };
  Values totals = reducesRows(op) ? reduceRow(group, elements.offset)
                                  : reduceColumns(group, elements.lanes, elementsOfTrip);
  for (auto [reduction, total] : llvm::zip_equal(group, totals))
    remember(reduction, elements, total);
  return totals[llvm::find(group, op) - group.begin()];
}

Emitter::Values Emitter::reduceRow(ArrayRef<ReduceOp> group, const Index &row) {
  // Inside a loop or a branch, the workers of a row may each want a different reduction.
  bool shared = mapping.sharesReductions() && scopes.size() == 1;
  int64_t length = reducedLength(group.front());
  Values inputs = llvm::map_to_vector(group, [](ReduceOp op) -> Value { return op.getInput(); });

  Values totals(group.size());
  for (ColumnLoop columns : shape.columnLoops(inputs, length)) {
    auto share = shared ? std::optional(mapping.share(b, columns.trips)) : std::nullopt;
    Values partials =
        accumulateOver(group, columns.trips, share, columns.lanes, [&](const Index &trip) {
          return Elements{row * length + trip * columns.lanes + columns.start, columns.lanes};
        });
    for (auto [op, total, partial] : llvm::zip_equal(group, totals, partials)) {
      Reduction kind = ReduceOp(op).getKind();
      Value part = reduceLanes(b, kind, partial);
      total = total ? accumulate(b, kind, total, part) : part;
    }
  }
  if (shared)
    mapping.combine(b, group, totals);
  return totals;
}

Emitter::Values Emitter::reduceColumns(ArrayRef<ReduceOp> group, int64_t lanes,
                                       function_ref<Elements(const Index &)> elementsOfTrip) {
  int64_t trips = reducedLength(group.front());
  // Within their shares of one reduction, the workers each want a different result of another.
  bool nested = llvm::any_of(scopes, [](const Scope &scope) { return scope.splitsColumns; });
  std::optional<LoopBounds> share = nested ? std::nullopt : mapping.shareColumns(b, trips);
  Values totals = accumulateOver(group, trips, share, lanes, [&](const Index &trip) {
    scopes.back().splitsColumns = share.has_value();
    return elementsOfTrip(trip);
  });
  if (share)
    for (auto [op, total] : llvm::zip_equal(group, totals))
      total = mapping.combineColumns(b, ReduceOp(op).getKind(), total);
  return totals;
}

/// One loop that carries a vector of totals for each reduction.
Emitter::Values Emitter::accumulateOver(ArrayRef<ReduceOp> group, int64_t trips,
                                        std::optional<LoopBounds> share, int64_t lanes,
                                        function_ref<Elements(const Index &)> elementsOfTrip) {
  Values identities = llvm::map_to_vector(
      group, [&](ReduceOp op) { return reductionIdentity(b, op.getKind(), lanes); });
  return loop(trips, share, identities, [&](const Index &trip, ValueRange carried) {
    Elements elements = elementsOfTrip(trip);
    Values totals;
    for (ReduceOp op : group) {
      Value next = evaluate(op.getInput(), elements);
      totals.push_back(accumulate(b, op.getKind(), carried[totals.size()], next));
    }
    return totals;
  });
}

} // namespace zerocc::codegen
