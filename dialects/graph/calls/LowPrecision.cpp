// What passes ask of the calls on 4-bit and FP8 tensors. Their types are settled when they are
// made.

#include "dialects/graph/Graph.h"

using namespace mlir;
using namespace zerocc::graph;

Precision DecodeOp::getPrecision(StringRef) { return Precision::AsGiven; }
Precision CastFp8Op::getPrecision(StringRef) { return Precision::AsGiven; }
Precision TransposeFp8Op::getPrecision(StringRef) { return Precision::AsGiven; }
Precision ScaledMatmulOp::getPrecision(StringRef) { return Precision::AsGiven; }

bool DecodeOp::addTo(Value) { return false; }
bool CastFp8Op::addTo(Value) { return false; }
bool TransposeFp8Op::addTo(Value) { return false; }
bool ScaledMatmulOp::addTo(Value) { return false; }
