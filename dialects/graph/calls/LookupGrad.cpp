// What passes ask of `graph.lookup_grad`: its precision, and adding in place.

#include "dialects/graph/Graph.h"

using namespace mlir;
using namespace zerocc::graph;

Precision LookupGradOp::getPrecision(StringRef name) {
  return name == "updates" ? Precision::AsGiven : Precision::Accumulator;
}

bool LookupGradOp::addTo(Value total) {
  if (getAddend())
    return false;
  getAddendMutable().assign(total);
  return true;
}
