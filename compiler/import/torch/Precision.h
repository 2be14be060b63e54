// PyTorch computes integers in 64 bits, and floats in 64 if it is asked to. zerocc has 32 for both,
// and adds or ranks integers as floats. What follows keeps that from ever changing a result.

#ifndef ZEROCC_COMPILER_IMPORT_TORCH_PRECISION_H
#define ZEROCC_COMPILER_IMPORT_TORCH_PRECISION_H

#include "compiler/import/torch/Operators.h"
#include "compiler/import/torch/Scope.h"

namespace zerocc::torch {

/// Refuses a node that computes with float64. It may still move such numbers, or narrow them.
void refuseFloat64(const Node &node, const Graph &graph, const Operator &op);

/// Gives the current Scope the checks under which `ops`, which are the translation of `node`,
/// compute the integers that PyTorch does.
void checkIntegers(const Node &node, const Graph &graph, llvm::ArrayRef<mlir::Operation *> ops);

} // namespace zerocc::torch

#endif // ZEROCC_COMPILER_IMPORT_TORCH_PRECISION_H
