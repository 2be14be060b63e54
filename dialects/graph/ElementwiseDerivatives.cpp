// The derivatives of the `arith` and `math` ops: one rule each.

#include "dialects/graph/Backward.h"

#include <numbers>

using namespace mlir;
using namespace zerocc::graph;

namespace {

/// An application `out = op(x, y)` and the gradient `g` with respect to `out`.
struct Site {
  Backward &b;
  Operation *op;
  Value g, out, x, y;
  /// The operand whose gradient is wanted.
  unsigned operand;
};

template <typename OpTy, auto Rule>
struct Model : Differentiable::ExternalModel<Model<OpTy, Rule>, OpTy> {
  void differentiate(Operation *op, Backward &b) const {
    Value out = op->getResult(0), y = op->getNumOperands() > 1 ? op->getOperand(1) : Value();
    for (OpOperand &use : op->getOpOperands())
      b.contribute(use.get(), [&] {
        return Rule(
            Site{b, op, b.cotangent(out), out, op->getOperand(0), y, use.getOperandNumber()});
      });
  }
};

template <typename OpTy, auto Rule>
void rule(MLIRContext &context) {
  OpTy::template attachInterface<Model<OpTy, Rule>>(context);
}

Value convertBack(const Site &s) { return s.b.convert(s.g, elementTypeOf(s.x)); }

/// The operand that a maximum or minimum chose takes the gradient; a tie halves it, as in PyTorch.
Value toChosen(const Site &s) {
  Value shared = s.b.select(s.b.equal(s.x, s.y), s.b.mul(s.g, 0.5), s.g);
  return s.b.select(s.b.equal(s.op->getOperand(s.operand), s.out), shared, 0.0);
}

Value ofSelect(const Site &s) {
  return s.operand == 1 ? s.b.select(s.x, s.g, 0.0) : s.b.select(s.x, 0.0, s.g);
}

Value ofQuotient(const Site &s) {
  Value scaled = s.b.div(s.g, s.y);
  return s.operand == 0 ? scaled : s.b.neg(s.b.mul(scaled, s.out));
}

Value ofErf(const Site &s) {
  Value bell = s.b.apply<math::ExpOp>(s.b.neg(s.b.mul(s.x, s.x)));
  return s.b.mul(s.g, s.b.mul(bell, 2 * std::numbers::inv_sqrtpi));
}

Value ofAbs(const Site &s) {
  Value negative = s.b.select(s.b.less(s.x, 0.0), s.b.neg(s.g), 0.0);
  return s.b.select(s.b.less(0.0, s.x), s.g, negative);
}

Value ofArcSine(const Site &s) {
  return s.b.mul(s.g, s.b.apply<math::RsqrtOp>(s.b.sub(1.0, s.b.mul(s.x, s.x))));
}

Value ofAngle(const Site &s) {
  Value scaled = s.b.div(s.g, s.b.add(s.b.mul(s.x, s.x), s.b.mul(s.y, s.y)));
  return s.b.mul(scaled, s.operand == 0 ? s.y : s.b.neg(s.x));
}

/// As in PyTorch, it is 0 where the formula would multiply 0 by an infinity.
Value ofPower(const Site &s) {
  Backward &b = s.b;
  if (s.operand == 0) {
    Value lower = math::PowFOp::create(b, s.x, b.sub(s.y, 1.0));
    return b.select(b.equal(s.y, 0.0), 0.0, b.mul(s.g, b.mul(s.y, lower)));
  }
  Value logarithm = b.apply<math::LogOp>(b.select(b.equal(s.x, 0.0), 1.0, s.x));
  return b.mul(s.g, b.mul(s.out, logarithm));
}

} // namespace

void zerocc::graph::attachElementwiseDerivatives(MLIRContext &c) {
  using S = const Site &;
  rule<arith::AddFOp, [](S s) { return s.g; }>(c);
  rule<arith::SubFOp, [](S s) { return s.operand == 0 ? s.g : s.b.neg(s.g); }>(c);
  rule<arith::MulFOp, [](S s) { return s.b.mul(s.g, s.operand == 0 ? s.y : s.x); }>(c);
  rule<arith::DivFOp, ofQuotient>(c);
  rule<arith::NegFOp, [](S s) { return s.b.neg(s.g); }>(c);
  rule<arith::MaximumFOp, toChosen>(c);
  rule<arith::MinimumFOp, toChosen>(c);
  rule<arith::SelectOp, ofSelect>(c);
  rule<arith::ExtFOp, convertBack>(c);
  rule<arith::TruncFOp, convertBack>(c);
  rule<math::AbsFOp, ofAbs>(c);
  rule<math::AcosOp, [](S s) { return s.b.neg(ofArcSine(s)); }>(c);
  rule<math::AsinOp, ofArcSine>(c);
  rule<math::AtanOp, [](S s) { return s.b.div(s.g, s.b.add(1.0, s.b.mul(s.x, s.x))); }>(c);
  rule<math::Atan2Op, ofAngle>(c);
  rule<math::CosOp, [](S s) { return s.b.neg(s.b.mul(s.g, s.b.apply<math::SinOp>(s.x))); }>(c);
  rule<math::ErfOp, ofErf>(c);
  rule<math::ExpOp, [](S s) { return s.b.mul(s.g, s.out); }>(c);
  rule<math::ExpM1Op, [](S s) { return s.b.mul(s.g, s.b.add(s.out, 1.0)); }>(c);
  rule<math::LogOp, [](S s) { return s.b.div(s.g, s.x); }>(c);
  rule<math::Log1pOp, [](S s) { return s.b.div(s.g, s.b.add(s.x, 1.0)); }>(c);
  rule<math::PowFOp, ofPower>(c);
  rule<math::RsqrtOp, [](S s) { return s.b.mul(s.g, s.b.div(s.b.mul(s.out, -0.5), s.x)); }>(c);
  rule<math::SinOp, [](S s) { return s.b.mul(s.g, s.b.apply<math::CosOp>(s.x)); }>(c);
  rule<math::SqrtOp, [](S s) { return s.b.div(s.b.mul(s.g, 0.5), s.out); }>(c);
  rule<math::TanhOp, [](S s) { return s.b.mul(s.g, s.b.sub(1.0, s.b.mul(s.out, s.out))); }>(c);
}
