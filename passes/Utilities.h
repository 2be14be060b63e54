// What passes of several phases share.

#ifndef ZEROCC_PASSES_UTILITIES_H
#define ZEROCC_PASSES_UTILITIES_H

#include "dialects/graph/Graph.h"

namespace zerocc {

/// One micro-batch with its backward pass, and without.
constexpr llvm::StringLiteral kTrainFunction = "train", kInferFunction = "infer";

/// The micro-batches that a rank runs in an entry point.
int64_t accumulationOf(mlir::func::FuncOp entry);

/// The results that a model has for the metrics, or null. GraphBase.td describes them.
mlir::Value routingOf(mlir::func::FuncOp model);
mlir::Value scoresOf(mlir::func::FuncOp model);

/// The size of the statistics of a step with those results, and of an entry point's.
int64_t statisticsWordsFor(int64_t worldSize, int64_t accumulation, mlir::Value routing,
                           mlir::Value scores);
int64_t statisticsWordsOf(mlir::func::FuncOp entry, int64_t worldSize);

/// The function, or null after an error that names the pass which makes it.
mlir::func::FuncOp requireFunction(mlir::ModuleOp module, llvm::StringRef name,
                                   llvm::StringRef hint);

/// `@NAME`, and each `@NAME.SUFFIX` that computes the same in another way. The planner picks one.
llvm::SmallVector<mlir::func::FuncOp> variantsOf(mlir::ModuleOp module, llvm::StringRef name);

/// Appends a function that takes and does nothing, and points `builder` inside it.
mlir::func::FuncOp addEntry(mlir::OpBuilder &builder, mlir::ModuleOp module, llvm::StringRef name);

/// The argument of a micro-batch function that holds an input, or null.
mlir::Value findInput(mlir::func::FuncOp function, llvm::StringRef name);

/// Whether `op` needs no kernel when its input is in memory: a reshape, or an aligned range of
/// rows.
bool isView(mlir::Operation *op);
/// Whether `op` joins aligned ranges of rows, which their producers can write in place.
bool isRowConcat(mlir::Operation *op);
/// Whether `op`, which may be null, joins tiles.
bool joinsTiles(mlir::Operation *op);
bool isZeros(mlir::Operation *op);
/// Whether `op` names memory without computing anything, so that each user can have its own.
bool isSource(mlir::Operation *op);
/// Passes the operands of `op` through `lookup`, and gives it its own copies of the sources among
/// them, so that none is held across other ops.
void copySources(mlir::Operation *op, llvm::function_ref<mlir::Value(mlir::Value)> lookup,
                 llvm::function_ref<void(mlir::Operation *)> onCopy = {});
/// Whether `op` is a kernel, a library call or a collective on an activation. The planner measures
/// distances in these.
bool isCompute(mlir::Operation *op);

void eraseDeadOps(mlir::Block &block);

} // namespace zerocc

#endif // ZEROCC_PASSES_UTILITIES_H
