// Works out the rows, columns and loops of a fused kernel.

#include "passes/codegen/KernelShape.h"

#include <numeric>

using namespace mlir;
using namespace zerocc::graph;

namespace zerocc::codegen {

static int64_t widthOf(Value tensor) {
  return shapeOf(tensor).empty() ? 1 : shapeOf(tensor).back();
}

/// The distance between the elements that `op` combines.
static int64_t reducedStride(ReduceOp op) {
  return ShapedType::getNumElements(shapeOf(op.getInput()).drop_front(op.getAxis() + 1));
}

bool reducesRows(ReduceOp op) { return reducedStride(op) == 1; }

int64_t reducedLength(ReduceOp op) { return shapeOf(op.getInput())[op.getAxis()]; }

KernelShape::KernelShape(KernelOp kernel, VectorRules rules) : rules(rules) {
  for (Operation &op : kernel.getBody()->without_terminator()) {
    Facts result{findJoints(&op)};
    for (Value operand : op.getOperands())
      result.depth = std::max(result.depth, facts.lookup(operand).depth);
    if (auto reduction = dyn_cast<ReduceOp>(op)) {
      ++result.depth;
      reductions.push_back(reduction);
      if (reducesRows(reduction))
        longestReduction =
            std::max(longestReduction, mostTrips(reduction.getInput(), reducedLength(reduction)));
      else
        longestColumn = std::max(longestColumn, reducedLength(reduction));
    }
    facts[op.getResult(0)] = std::move(result);
  }

  bool haveSameRows = llvm::all_equal(llvm::map_range(
      kernel.getOutputs(), [](Value output) { return shapeOf(output).drop_back(); }));
  for (auto [position, output] : llvm::enumerate(kernel.getOutputs())) {
    RowExtent extent{haveSameRows ? 1 : shapeOf(output).drop_back().back(), widthOf(output)};
    outputs[extent].push_back(position);
    longestStore = std::max(longestStore, extent.lines * mostTrips(output, extent.width));
    rowCount = typeOf(output).getNumElements() / (extent.lines * extent.width);
  }
}

std::set<int64_t> KernelShape::findJoints(Operation *op) const {
  int64_t width = widthOf(op->getResult(0));
  auto isLast = [&](uint64_t axis) { return axis + 1 == shapeOf(op->getResult(0)).size(); };
  std::set<int64_t> joints;
  auto add = [&](int64_t column) {
    if (column > 0 && column < width)
      joints.insert(column);
  };
  auto inherit = [&](Value operand, int64_t shift) {
    for (int64_t column : facts.lookup(operand).joints)
      add(column + shift);
  };

  if (auto concat = dyn_cast<ConcatOp>(op); concat && isLast(concat.getAxis())) {
    int64_t start = 0;
    for (Value input : concat.getInputs()) {
      add(start);
      inherit(input, start);
      start += widthOf(input);
    }
  } else if (auto slice = dyn_cast<SliceOp>(op); slice && isLast(slice.getAxis())) {
    inherit(slice.getInput(), -static_cast<int64_t>(slice.getStart()));
  } else {
    // A needless cut, as after transposing a square, costs only a loop.
    for (Value operand : op->getOperands())
      if (widthOf(operand) == width)
        inherit(operand, 0);
  }
  return joints;
}

SmallVector<ColumnLoop> KernelShape::columnLoops(ValueRange tensors, int64_t width) const {
  std::set<int64_t> ends{width};
  for (Value tensor : tensors)
    if (widthOf(tensor) == width)
      ends.merge(facts.lookup(tensor).joints);

  SmallVector<ColumnLoop> loops;
  int64_t start = 0;
  for (int64_t end : ends) {
    int64_t lanes = rules.aligned ? std::gcd(rules.lanes, std::gcd(width, start)) : rules.lanes;
    int64_t trips = (end - start) / lanes, tail = (end - start) % lanes;
    if (trips > 0)
      loops.push_back({start, trips, lanes});
    if (tail > 0)
      loops.push_back({end - tail, 1, tail});
    start = end;
  }
  return loops;
}

int64_t KernelShape::mostTrips(ValueRange tensors, int64_t width) const {
  return std::ranges::max(columnLoops(tensors, width), {}, &ColumnLoop::trips).trips;
}

SmallVector<ReduceOp> KernelShape::companions(ReduceOp op) const {
  auto loopOf = [&](ReduceOp reduction) {
    return std::tuple(facts.at(reduction).depth, typeOf(reduction).getNumElements(),
                      reducedLength(reduction), reducedStride(reduction));
  };
  return llvm::filter_to_vector(reductions,
                                [&](ReduceOp other) { return loopOf(other) == loopOf(op); });
}

} // namespace zerocc::codegen
