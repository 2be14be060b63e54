// Finds where a model mixes the rows of a micro-batch.

#ifndef ZEROCC_COMPILER_IMPORT_TORCH_ROWFLOW_H
#define ZEROCC_COMPILER_IMPORT_TORCH_ROWFLOW_H

#include "dialects/graph/Graph.h"

namespace zerocc::torch {

/// Follows the rows of a micro-batch through a model, to find where they meet.
class RowFlow {
public:
  /// `columns` are the arguments of `body` whose first axis counts the `rows`.
  RowFlow(mlir::Block &body, llvm::ArrayRef<mlir::Value> columns, int64_t rows);

  /// On each division that the model spells out, until the rows have been followed.
  static constexpr llvm::StringLiteral kWrittenAttr = "torch.written";

  /// Why leaving rows out of `sums` and `means` would not give the `loss` of the others, in words
  /// for the user. Empty if it would.
  std::string obstacle(mlir::Value loss) const;

  /// Whether `tensor` grows in step with the number of rows, as a sum does and a mean does not.
  bool isTotal(mlir::Value tensor) const { return states.lookup(tensor).degree == 1; }

  /// Index i along `axis` belongs to row i / step % rows.
  struct Axis {
    int64_t axis, step;
    bool operator==(const Axis &) const = default;
  };

  int64_t rows;
  /// The reductions and cross-entropies that add up the rows, and where their terms have them.
  llvm::SmallVector<std::pair<mlir::Operation *, Axis>> sums;
  /// The divisions of such a sum by the number of its terms, or of its rows.
  llvm::SmallVector<mlir::arith::DivFOp> means;

private:
  struct State {
    /// Element e, counted in row-major order, comes from row e / stride % rows. It is 0 for a
    /// tensor whose elements belong to no one row.
    int64_t stride = 0;
    /// With n times the rows, the elements would be n^degree times as large.
    int degree = 0;
    /// How many elements have been added up into each.
    int64_t terms = 1;
    /// Of a total: the tensor whose rows were added up, and how many such sums have been since.
    mlir::Value summed;
    int64_t laterTerms = 1;
    /// Set if rows have met in a way that cannot be undone: the op at which they did.
    mlir::Operation *meeting = nullptr;
  };
  /// Absent if rows meet.
  using Outcome = std::optional<State>;

  std::optional<Axis> axisOf(mlir::Value tensor) const;
  Outcome follow(mlir::Operation *op);
  Outcome followElementwise(mlir::Operation *op);
  Outcome followDivision(mlir::arith::DivFOp op, State state);
  bool isProductOfOtherAxes(int64_t number, mlir::Value tensor) const;
  bool surelyCountsRows(int64_t divisor, const State &total) const;
  Outcome followRange(mlir::Operation *op, int64_t axis, int64_t start) const;
  Outcome followReduce(graph::ReduceOp op);
  Outcome followLoss(graph::CrossEntropyOp op);
  Outcome followMatmul(graph::MatmulOp op) const;
  Outcome followGather(mlir::Operation *op) const;
  Outcome followScatter(graph::ScatterAddOp op) const;

  llvm::SmallVector<mlir::Value> columns;
  llvm::DenseMap<mlir::Value, State> states;
};

} // namespace zerocc::torch

#endif // ZEROCC_COMPILER_IMPORT_TORCH_ROWFLOW_H
