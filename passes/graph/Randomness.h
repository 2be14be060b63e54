// What keeps a model's random numbers the same however its ops are cut up.

#ifndef ZEROCC_PASSES_GRAPH_RANDOMNESS_H
#define ZEROCC_PASSES_GRAPH_RANDOMNESS_H

#include "dialects/graph/TensorBuilder.h"

namespace zerocc {

/// Numbers the random ops, unless that has been done. The copies of an op then share its salt.
void assignSalts(mlir::func::FuncOp function);

/// Leaves the function as evaluation runs it.
void removeRandomness(mlir::func::FuncOp function);

/// A table with each of the 64-bit `offsets` as a row of two words, as keys are.
mlir::Value offsetTable(graph::TensorBuilder &b, llvm::ArrayRef<int64_t> offsets);

/// The keys whose first number is the one that `keys` give at `offset`, a row of such a table.
mlir::Value advanceKeys(graph::TensorBuilder &b, mlir::Value keys, mlir::Value offset);

} // namespace zerocc

#endif // ZEROCC_PASSES_GRAPH_RANDOMNESS_H
