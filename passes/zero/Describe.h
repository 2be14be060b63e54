// Describes a module to the planner.

#ifndef ZEROCC_PASSES_ZERO_DESCRIBE_H
#define ZEROCC_PASSES_ZERO_DESCRIBE_H

#include "dialects/zero/Zero.h"
#include "passes/Weights.h"
#include "passes/planner/Problem.h"

namespace zerocc {

/// The way back from a `planner::Program` to its function.
struct ProgramSource {
  /// Where one `planner::Op` stands in the IR.
  struct Site {
    mlir::Operation *op;
    /// The reads of its weights, in the order of `planner::Op::reads`.
    llvm::SmallVector<graph::ReadOp, 1> reads;
    /// The op itself, or the last `graph.gradient` that follows it.
    mlir::Operation *last;
  };

  mlir::func::FuncOp function;
  llvm::SmallVector<Site> sites;
};

struct Description {
  planner::Problem problem;
  /// In the order of `Problem::tensors` and of `Problem::train`.
  llvm::SmallVector<Weight> weights;
  std::vector<ProgramSource> train;
  ProgramSource infer;
};

/// Fails, with an error, if the options and the model ask for groups that no mesh can hold.
mlir::FailureOr<Description> describe(mlir::ModuleOp module, const StepOptions &options);

} // namespace zerocc

#endif // ZEROCC_PASSES_ZERO_DESCRIBE_H
