// What passes ask of `graph.compact`, which has no floats and adds nothing.

#include "dialects/graph/Graph.h"

using namespace mlir;
using namespace zerocc::graph;

Precision CompactOp::getPrecision(StringRef) { return Precision::AsGiven; }

bool CompactOp::addTo(Value) { return false; }
