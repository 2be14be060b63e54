// Rewrites a loss so that the rows which only fill up a micro-batch do not count.

#include "compiler/import/torch/Filler.h"

#include "compiler/import/torch/Scope.h"

using namespace mlir;
using namespace zerocc::graph;

namespace zerocc::torch {
namespace {

/// Sets `terms` to `nothing` in the rows past the share that is `kept`.
void mask(OpOperand &terms, RowFlow::Axis where, int64_t rows, Value kept, double nothing) {
  TensorBuilder b(terms.getOwner()->getLoc(), terms.getOwner());
  Value steps = b.iota(shapeOf(terms.get()), where.axis);
  steps = b.div(steps, static_cast<double>(where.step));
  Value row = arith::RemSIOp::create(b, steps, b.splat(typeOf(steps), static_cast<double>(rows)));

  // The middle of a row is safe from the rounding of the share.
  Value middle = b.div(b.add(b.convert(row, b.getF32Type()), 0.5), static_cast<double>(rows));
  terms.set(b.select(b.less(middle, kept), terms.get(), nothing));
}

/// Makes `mean` divide by the real rows' terms alone.
void shrinkDivisor(arith::DivFOp mean, Value kept) {
  TensorBuilder b(mean.getLoc(), mean);
  mean.getRhsMutable().set(b.mul(mean.getRhs(), kept));
}

} // namespace

Value leaveOutFiller(const RowFlow &flow, Value share, Value count) {
  // A micro-batch of nothing but filler is computed whole, so that no mean is 0 / 0, and weighs 0.
  TensorBuilder start(share.getLoc(), &share.getParentBlock()->front());
  Value isEmpty = start.equal(share, 0.0), kept = start.select(isEmpty, 1.0, share);

  for (auto [sum, where] : flow.sums) {
    if (auto loss = dyn_cast<CrossEntropyOp>(sum))
      mask(loss.getTargetsMutable(), where, flow.rows, kept, -1);
    else
      mask(sum->getOpOperand(0), where, flow.rows, kept, 0);
  }
  for (arith::DivFOp mean : flow.means)
    shrinkDivisor(mean, kept);

  // A total has lost the filler's part already.
  return flow.isTotal(count) ? Scope::current().select(isEmpty, 0.0, 1.0) : share;
}

} // namespace zerocc::torch
