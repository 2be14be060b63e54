// What passes ask of `graph.scatter_add`: its derivative, its precision, and adding in place.

#include "dialects/graph/Backward.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace zerocc::graph;

void ScatterAddOp::differentiate(Backward &b) {
  b.contribute(getDestination(), [&] { return b.cotangent(*this); });
  b.contribute(getUpdates(), [&] {
    return b.convert(b.gather(b.cotangent(*this), getIndices()), elementTypeOf(getUpdates()));
  });
}

Precision ScatterAddOp::getPrecision(StringRef name) {
  return name == "updates" ? Precision::AsGiven : Precision::Float32;
}

bool ScatterAddOp::addTo(Value total) {
  if (!matchPattern(getDestination(), m_AnyZeroFloat()))
    return false;
  getDestinationMutable().assign(total);
  return true;
}
