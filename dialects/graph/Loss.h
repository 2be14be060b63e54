// Cross-entropy in primitives, for both its derivative and its decomposition.

#ifndef ZEROCC_DIALECTS_GRAPH_LOSS_H
#define ZEROCC_DIALECTS_GRAPH_LOSS_H

#include "dialects/graph/TensorBuilder.h"

namespace zerocc::graph {

/// The cross-entropy of each row of `logits`. Its sum and its gradient share their statistics.
class RowLosses {
public:
  /// With a `softcap` of c, a logit z counts as c * tanh(z / c).
  RowLosses(TensorBuilder &b, mlir::Value logits, mlir::Value targets, double softcap = 0);

  mlir::Value sum();
  /// The gradient with respect to the logits, given that with respect to the sum.
  mlir::Value gradient(mlir::Value seed);

private:
  TensorBuilder &b;
  mlir::Value targets, squashed, isTarget, shifted, total;
};

/// The number of targets that are not ignored.
mlir::Value countTargets(TensorBuilder &b, mlir::Value targets);

/// Builds the sum of `op` a chunk of rows at a time, and calls `visit` while each chunk is there.
mlir::Value
expandInChunks(TensorBuilder &b, LinearCrossEntropyOp op,
               llvm::function_ref<void(mlir::Value hidden, RowLosses &losses)> visit = {});

} // namespace zerocc::graph

#endif // ZEROCC_DIALECTS_GRAPH_LOSS_H
