// Trains whole weights beside LoRA's factors.

#ifndef ZEROCC_PASSES_GRAPH_SAVEDWEIGHTS_H
#define ZEROCC_PASSES_GRAPH_SAVEDWEIGHTS_H

#include "dialects/graph/Graph.h"

namespace zerocc {

/// Has `model` read a trained copy of each of the weights with these names or aliases. Of a tied
/// matrix, its own name means the embedding and an alias the head. An original that nothing reads
/// any more is removed.
mlir::LogicalResult trainCopies(mlir::func::FuncOp model, mlir::SymbolTable &symbols,
                                llvm::ArrayRef<std::string> names);

} // namespace zerocc

#endif // ZEROCC_PASSES_GRAPH_SAVEDWEIGHTS_H
