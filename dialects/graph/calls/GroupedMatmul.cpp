// What passes ask of `graph.grouped_matmul`: its derivative, its precision, and adding in place.

#include "dialects/graph/Backward.h"

using namespace mlir;
using namespace zerocc::graph;

void GroupedMatmulOp::differentiate(Backward &b) {
  Value g = b.convert(b.cotangent(*this), elementTypeOf(getLhs()));

  // Each gradient is a grouped product too, of the type of the operand that it belongs to.
  auto rowsTimesStack = [&](Value operand, Value rows, Value stack, bool transposeStack) -> Value {
    return create(b, operand.getType(), rows, stack, getSizes(), /*addend=*/Value(),
                  /*transpose_lhs=*/false, transposeStack, getExpectedRows());
  };
  auto stackOfProducts = [&](Value operand, Value left, Value right) -> Value {
    return create(b, operand.getType(), left, right, getSizes(), /*addend=*/Value(),
                  /*transpose_lhs=*/true, /*transpose_rhs=*/false, getExpectedRows());
  };

  Value lhs = getLhs(), rhs = getRhs();
  if (getTransposeLhs()) {
    b.contribute(lhs, [&] { return rowsTimesStack(lhs, rhs, g, true); });
    b.contribute(rhs, [&] { return rowsTimesStack(rhs, lhs, g, false); });
  } else {
    b.contribute(lhs, [&] { return rowsTimesStack(lhs, g, rhs, !getTransposeRhs()); });
    b.contribute(rhs, [&] {
      return getTransposeRhs() ? stackOfProducts(rhs, g, lhs) : stackOfProducts(rhs, lhs, g);
    });
  }

  if (getAddend())
    b.contribute(getAddend(), [&] { return b.cotangent(*this); });
}

Precision GroupedMatmulOp::getPrecision(StringRef name) {
  return name == "lhs" || name == "rhs" ? Precision::Training : Precision::Accumulator;
}

bool GroupedMatmulOp::addTo(Value total) {
  if (getAddend())
    return false;
  getAddendMutable().assign(total);
  return true;
}
