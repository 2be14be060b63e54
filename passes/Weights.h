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

  /// Null for one that is read in the training type.
  mlir::Type stored() const { return first().getStored().value_or(mlir::Type()); }

  /// The elements for each row of its `graph.scales`. bitsandbytes starts its groups anew with each
  /// matrix, so under double quantisation they are cut until every matrix starts one.
  int64_t groupElements() const;
};

/// In the module's order.
llvm::SmallVector<Weight> weightsOf(mlir::ModuleOp module);

} // namespace zerocc

#endif // ZEROCC_PASSES_WEIGHTS_H
