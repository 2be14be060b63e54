// One rank's share of rows that several ranks split, and the collectives among those ranks.

#ifndef ZEROCC_PASSES_GRAPH_SHARD_H
#define ZEROCC_PASSES_GRAPH_SHARD_H

#include "passes/graph/RowWise.h"

namespace zerocc {

/// `local` consecutive tokens of each of the micro-batch's rows. Those past a row's end are
/// padding, and repeat its last token.
class Shard final : public RowWise::Part {
public:
  /// `b` stands at the start of the model. `index` is the rank's place in the group.
  Shard(const RowWise &rowWise, graph::TensorBuilder &b, int64_t length, int64_t ranks,
        mlir::Value index);

  /// These rows of `value`, with `filler` for padding.
  mlir::Value withoutPadding(mlir::Value value, double filler);
  /// The whole of `value` on every rank, from each rank's rows of it.
  mlir::Value gather(mlir::Value value);
  /// Combines the ranks' values in rank order. Their first axis is 1.
  mlir::Value combine(graph::Reduction kind, mlir::Value own);

  /// Runs attention on all tokens of this rank's heads, and sets its own rows of the output.
  void attend(graph::AttentionOp op);

  const int64_t length, ranks, local, sequences;

private:
  mlir::Value cut(mlir::Value whole) override;
  mlir::Value keysFor(mlir::Value keys, int64_t width) override;

  mlir::Value advanceBy(mlir::Value keys, int64_t numbersOfRank);
  mlir::Value allGather(mlir::Value own);
  mlir::Value exchange(mlir::Value parts);
  mlir::Value joinTokens(mlir::Value parts);
  llvm::SmallVector<mlir::Value> toHeads(mlir::ValueRange tensors);
  mlir::Value toTokens(mlir::Value heads);

  mlir::Value index;
  /// For each of these rows: the whole's row that it is, and whether it is not padding.
  mlir::Value sources, isReal;
};

} // namespace zerocc

#endif // ZEROCC_PASSES_GRAPH_SHARD_H
