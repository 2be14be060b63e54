// Which ops treat each row of a micro-batch alone, and how to run one on only some of the rows.
// Tiling and sequence parallelism both rest on this.

#ifndef ZEROCC_PASSES_GRAPH_ROWWISE_H
#define ZEROCC_PASSES_GRAPH_ROWWISE_H

#include "dialects/graph/TensorBuilder.h"

namespace zerocc {

/// Which values of a model depend on its batch, and which on its weights.
class Dependencies {
public:
  explicit Dependencies(mlir::func::FuncOp model);

  bool onBatch(mlir::Value value) const { return batch.contains(value); }
  /// Any other value is cheap to compute whole.
  bool onBoth(mlir::Value value) const { return onBatch(value) && weights.contains(value); }

private:
  llvm::DenseSet<mlir::Value> batch, weights;
};

/// A value has rows if its leading axes, its *row axes*, multiply to the number of rows. The rules
/// hold by shapes alone, so nothing depends on a row being a token.
class RowWise {
public:
  /// Each row of the input `row_keys` serves as many consecutive rows.
  RowWise(mlir::func::FuncOp model, int64_t rows);

  /// 0 for a value without rows.
  int64_t rowAxesOf(mlir::Value value) const;
  int64_t widthOf(mlir::Value value) const { return graph::typeOf(value).getNumElements() / rows; }

  /// Whether each row of the op's results follows from the same row of its operands.
  bool holdsFor(mlir::Operation *op) const { return operandsWithRows(op).has_value(); }
  /// Whether the op combines all rows of its operand.
  bool combinesRows(mlir::Operation *op) const;

  /// The shape of `height` of a value's rows: that, 1 for each other row axis, and the rest.
  llvm::SmallVector<int64_t> partShape(mlir::Value value, int64_t height) const;

  /// Some of the rows, as one pass cuts them out.
  class Part {
  public:
    Part(const RowWise &rowWise, graph::TensorBuilder &b, int64_t height)
        : height(height), rowWise(rowWise), b(b) {}
    virtual ~Part() = default;

    /// Runs a row-wise op on these rows.
    void run(mlir::Operation *op);
    /// These rows of any value that has rows.
    mlir::Value of(mlir::Value value);
    void set(mlir::Value value, mlir::Value part) { parts[value] = part; }

    const int64_t height;

  protected:
    /// Cuts these rows out of a value that exists whole.
    virtual mlir::Value cut(mlir::Value whole) = 0;
    /// The keys that give these rows their random numbers, if each row draws `width`.
    virtual mlir::Value keysFor(mlir::Value keys, int64_t width) = 0;

    const RowWise &rowWise;
    graph::TensorBuilder &b;

  private:
    llvm::DenseMap<mlir::Value, mlir::Value> parts;
  };

  const int64_t rows;
  /// The rows of `row_keys`; 1 if the model draws no random numbers.
  int64_t keyRows = 1;
  const Dependencies depends;

private:
  using Operands = llvm::SmallVector<unsigned>;

  /// The operands that are taken row by row, or nothing if the op is not row-wise.
  std::optional<Operands> operandsWithRows(mlir::Operation *op) const;
  std::optional<Operands> operandsOfBroadcast(graph::BroadcastOp op) const;
  std::optional<Operands> operandsOfMatmul(graph::MatmulOp op) const;
};

} // namespace zerocc

#endif // ZEROCC_PASSES_GRAPH_ROWWISE_H
