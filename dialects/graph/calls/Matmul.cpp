// What passes ask of `graph.matmul`: its derivative, its precision, and adding in place.

#include "dialects/graph/Backward.h"

using namespace mlir;
using namespace zerocc::graph;

void MatmulOp::differentiate(Backward &b) {
  Value g = b.convert(b.cotangent(*this), elementTypeOf(getLhs()));
  bool lhsT = getTransposeLhs(), rhsT = getTransposeRhs();
  auto product = [&](Value lhs, bool transposeLhs, Value rhs, bool transposeRhs) {
    return b.matmul(lhs, rhs, {transposeLhs, transposeRhs, {}, getAlpha().convertToFloat()});
  };

  b.contribute(getLhs(), [&] {
    return lhsT ? product(getRhs(), rhsT, g, true) : product(g, false, getRhs(), !rhsT);
  });
  b.contribute(getRhs(), [&] {
    return rhsT ? product(g, true, getLhs(), lhsT) : product(getLhs(), !lhsT, g, false);
  });
  if (getAddend())
    b.contribute(getAddend(), [&] {
      return b.sumTo(b.mul(b.cotangent(*this), getBeta().convertToDouble()), shapeOf(getAddend()));
    });
}

Precision MatmulOp::getPrecision(StringRef name) {
  return name == "lhs" || name == "rhs" ? Precision::Training : Precision::Accumulator;
}

bool MatmulOp::addTo(Value total) {
  if (getAddend())
    return false;
  getAddendMutable().assign(total);
  setBeta(APFloat(1.0F));
  return true;
}
