// Finds a model's linear layers, and those of them that could be one matmul.

#ifndef ZEROCC_PASSES_GRAPH_LINEARS_H
#define ZEROCC_PASSES_GRAPH_LINEARS_H

#include "dialects/graph/Graph.h"

namespace zerocc {

/// input * weight', then perhaps + narrow * up', then perhaps + bias.
struct Linear {
  graph::MatmulOp product;
  graph::ParameterOp weight;
  /// The second matmul of a low-rank adapter, whose addend is the product; or null.
  graph::MatmulOp adapter = {};
  /// The read of the bias and its sum with the rest; or null.
  graph::ReadOp bias = {};
  mlir::arith::AddFOp biased = {};

  mlir::Value result() {
    return biased ? biased.getResult() : (adapter ? adapter : product).getResult();
  }
};

struct JoinLimits {
  /// The elements of a stack that is trained, and of one that is frozen.
  int64_t trained, frozen;
  /// The sum of the adapters' ranks.
  int64_t rank;
};

class LinearFinder {
public:
  LinearFinder(mlir::func::FuncOp model, const mlir::SymbolTable &symbols, JoinLimits limits);

  /// Groups of two or more layers that can be stacked, with no other heavy work between them that
  /// depends on one of them. The layers of a group all have a bias or none, and their adapters one
  /// scale.
  llvm::SmallVector<llvm::SmallVector<Linear>> findNeighbours() const;

  /// The layers whose results are `values`, if they are bare products that can be stacked.
  std::optional<llvm::SmallVector<Linear>> matchStackable(mlir::ValueRange values) const;

private:
  std::optional<Linear> match(mlir::Operation *op) const;
  bool canFollow(llvm::ArrayRef<Linear> earlier, Linear next) const;
  llvm::SmallVector<Linear> collectFrom(Linear first) const;

  mlir::Block &body;
  const mlir::SymbolTable &symbols;
  JoinLimits limits;
  llvm::DenseMap<mlir::Attribute, int> readCounts;
  /// The values through which a gradient flows.
  llvm::DenseSet<mlir::Value> learnt;
};

} // namespace zerocc

#endif // ZEROCC_PASSES_GRAPH_LINEARS_H
