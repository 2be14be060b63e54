// What reads and gradients name. A stack counts as one tensor until its bucket is declared.

#ifndef ZEROCC_PASSES_WEIGHTS_H
#define ZEROCC_PASSES_WEIGHTS_H

#include "dialects/graph/Graph.h"

namespace zerocc {

/// A `graph.stack`, or a `graph.parameter` that is in none.
struct Weight {
  mlir::StringAttr name;
  mlir::RankedTensorType type;
  /// In the order in which they lie, with no gap between them. They are all trained alike.
  llvm::SmallVector<graph::ParameterOp, 1> parameters;

  graph::ParameterOp first() const { return parameters.front(); }
};

/// In the module's order.
llvm::SmallVector<Weight> weightsOf(mlir::ModuleOp module);

} // namespace zerocc

#endif // ZEROCC_PASSES_WEIGHTS_H
