// What passes ask of `graph.group_by`, which has no floats and adds nothing.

#include "dialects/graph/Graph.h"

using namespace mlir;
using namespace zerocc::graph;

Precision GroupByOp::getPrecision(StringRef) { return Precision::AsGiven; }

bool GroupByOp::addTo(Value) { return false; }
