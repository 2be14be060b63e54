// The interface between an op's derivative and the pass that builds the backward pass.

#ifndef ZEROCC_DIALECTS_GRAPH_BACKWARD_H
#define ZEROCC_DIALECTS_GRAPH_BACKWARD_H

#include "dialects/graph/TensorBuilder.h"

namespace zerocc::graph {

/// What a derivative sees of the backward pass that it is being added to.
class Backward : public TensorBuilder {
public:
  using TensorBuilder::TensorBuilder;
  virtual ~Backward() = default;

  /// The gradient with respect to a result; zeros if nothing depends on it.
  virtual Value cotangent(Value result) = 0;

  /// Whether `operand` depends on a trainable parameter.
  virtual bool needs(Value operand) = 0;

  /// Adds to the gradient with respect to `operand`. `part` is built only if that is needed.
  virtual void contribute(Value operand, llvm::function_ref<Value()> part) = 0;

  /// Offers `result` as the derivative computed it on its way. If nothing in the backward pass
  /// needs the forward one, the forward op goes.
  virtual void recomputed(Value result, Value again) = 0;
};

/// Gives the `arith` and `math` ops their derivatives.
void attachElementwiseDerivatives(mlir::MLIRContext &context);

} // namespace zerocc::graph

#endif // ZEROCC_DIALECTS_GRAPH_BACKWARD_H
