// The order of the passes. The compiler, the planner's probes and `zerocc-opt` all take it from
// here.

#ifndef ZEROCC_PASSES_PIPELINES_H
#define ZEROCC_PASSES_PIPELINES_H

#include "passes/Options.h"

#include "mlir/Pass/PassManager.h"

namespace zerocc {

/// One micro-batch's mathematics, which no layout changes. `zero-plan` comes next.
void addGraphPasses(mlir::OpPassManager &passes, const StepOptions &options);

/// Builds the whole step, with its collectives and its update.
void addStepPasses(mlir::OpPassManager &passes, const StepOptions &options);

/// Turns the step into commands on streams.
void addCommandPasses(mlir::OpPassManager &passes, const StepOptions &options);

/// From the decisions to a schedule: applies them within a micro-batch, then the two above, then
/// placement.
void addApplyingPasses(mlir::OpPassManager &passes, const StepOptions &options);

/// Verifies the schedule and predicts its time.
void addCheckingPasses(mlir::OpPassManager &passes, const StepOptions &options);

/// `graph-pipeline`, `zero-pipeline`, `sched-pipeline`, and `zerocc-pipeline` for all three.
void registerPipelines();

} // namespace zerocc

#endif // ZEROCC_PASSES_PIPELINES_H
