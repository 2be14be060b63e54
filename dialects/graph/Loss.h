// Cross-entropy in primitives, for both its derivative and its decomposition.

#ifndef ZEROCC_DIALECTS_GRAPH_LOSS_H
#define ZEROCC_DIALECTS_GRAPH_LOSS_H

#include "dialects/graph/TensorBuilder.h"

namespace zerocc::graph {

/// The cross-entropy of each row of `logits`. Its sum and its gradient share their statistics.
class RowLosses {
public:
  /// With a `softcap` of c, a logit z counts as c * tanh(z / c). If `neededLabels` is positive,
  /// none of these rows has a target unless the micro-batch has more labels than that.
  RowLosses(TensorBuilder &b, mlir::Value logits, mlir::Value targets, double softcap = 0,
            int64_t neededLabels = 0);

  /// Both are right even if the rows were skipped.
  mlir::Value column();
  mlir::Value sum() { return b.sumTo(column(), {1}); }
  /// The gradient with respect to the logits, given that with respect to the sum or the column. If
  /// the rows were skipped, it holds anything.
  mlir::Value gradient(mlir::Value seed);

  /// Lets the op that computes `value` be skipped along with these rows.
  mlir::Value mayBeSkipped(mlir::Value value) const;
  /// Makes a value with one row for each of these safe to read.
  mlir::Value zeroIfSkipped(mlir::Value value);

private:
  TensorBuilder &b;
  int64_t neededLabels;
  mlir::Value targets, squashed, isTarget, shifted, total;
};

/// The number of targets that are not ignored.
mlir::Value countTargets(TensorBuilder &b, mlir::Value targets);

/// Some rows of the operands of a `graph.linear_cross_entropy`. `down` may be null.
struct LossChunk {
  int64_t start, length;
  mlir::Value hidden, down;
};

/// Builds the result of `op` a chunk of rows at a time, and calls `visit` while each chunk is
/// there.
mlir::Value expandInChunks(TensorBuilder &b, LinearCrossEntropyOp op,
                           llvm::function_ref<void(const LossChunk &, RowLosses &)> visit = {});

} // namespace zerocc::graph

#endif // ZEROCC_DIALECTS_GRAPH_LOSS_H
