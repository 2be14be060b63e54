// Finds a model's head: the linear layer whose result is the logits of a cross-entropy.

#ifndef ZEROCC_PASSES_GRAPH_HEAD_H
#define ZEROCC_PASSES_GRAPH_HEAD_H

#include "dialects/graph/Graph.h"

namespace zerocc {

/// A value times a constant.
struct Scaled {
  mlir::Value value;
  double factor;
};

/// Sees through one multiplication or division by a splat.
std::optional<Scaled> matchScaled(mlir::Value tensor);

/// The linear layer that computes the logits of a cross-entropy, as
/// softcap * tanh(scale * (product + down * up' + bias) / softcap).
struct Head {
  graph::MatmulOp product;
  /// Each may be null.
  mlir::Value bias, down, up;
  /// A `softcap` of 0 is none.
  double scale = 1, softcap = 0;
  /// The ops that pick and reorder the product's rows, from the last to the first.
  llvm::SmallVector<mlir::Operation *> rowMoves;
};

std::optional<Head> matchHead(graph::CrossEntropyOp loss);

/// The products of all heads in `model`.
llvm::DenseSet<mlir::Operation *> findHeads(mlir::Operation *model);

/// The rows of logits that a fused loss computes at once, unless memory demands otherwise.
int64_t usualChunkRows(int64_t rows, int64_t hiddenWidth);

} // namespace zerocc

#endif // ZEROCC_PASSES_GRAPH_HEAD_H
