// What passes ask of `graph.top_k`: its derivative and its precision.

#include "dialects/graph/Backward.h"

using namespace mlir;
using namespace zerocc::graph;

/// The gradient reaches the elements that were chosen, and says nothing of the choice.
void TopKOp::differentiate(Backward &b) {
  b.contribute(getInput(), [&] {
    Value columns = b.iota(shapeOf(getInput()), 1), gradient = b.splat(getInput().getType(), 0);
    for (int64_t place : llvm::seq(shapeOf(getIndices())[1]))
      gradient = b.select(b.equal(columns, b.slice(getIndices(), 1, place, 1)),
                          b.slice(b.cotangent(getValues()), 1, place, 1), gradient);
    return gradient;
  });
}

Precision TopKOp::getPrecision(StringRef) { return Precision::Float32; }

bool TopKOp::addTo(Value) { return false; }
