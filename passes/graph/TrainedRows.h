// Trains the rows of a few tokens in an embedding or head that is otherwise frozen.

#ifndef ZEROCC_PASSES_GRAPH_TRAINEDROWS_H
#define ZEROCC_PASSES_GRAPH_TRAINEDROWS_H

#include "dialects/graph/Graph.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace zerocc {

/// Makes `model` take the rows for `tokens` of the frozen `matrix` from a new parameter. The matrix
/// must be used only as an embedding or a head.
mlir::LogicalResult trainRows(mlir::func::FuncOp model, mlir::SymbolTable &symbols,
                              llvm::StringRef matrix, llvm::ArrayRef<int64_t> tokens);

} // namespace zerocc

#endif // ZEROCC_PASSES_GRAPH_TRAINEDROWS_H
