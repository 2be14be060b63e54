// What keeps a model's random numbers the same however its ops are cut up.

#ifndef ZEROCC_PASSES_GRAPH_RANDOMNESS_H
#define ZEROCC_PASSES_GRAPH_RANDOMNESS_H

#include "dialects/graph/TensorBuilder.h"

namespace zerocc {

/// Numbers the random ops, unless that has been done. The copies of an op then share its salt.
void assignSalts(mlir::func::FuncOp function);

/// Leaves the function as evaluation runs it.
void removeRandomness(mlir::func::FuncOp function);

/// The keys whose first number is the one that `keys` give at `offset`.
mlir::Value advanceKeys(graph::TensorBuilder &b, mlir::Value keys, int64_t offset);
/// The same at `stride` times `index`, which is one integer below `count`.
mlir::Value advanceKeys(graph::TensorBuilder &b, mlir::Value keys, int64_t stride,
                        mlir::Value index, int64_t count);

} // namespace zerocc

#endif // ZEROCC_PASSES_GRAPH_RANDOMNESS_H
