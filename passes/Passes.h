// Every pass but those of code generation. The Passes.td of each phase describes them.

#ifndef ZEROCC_PASSES_PASSES_H
#define ZEROCC_PASSES_PASSES_H

#include "dialects/sched/Sched.h"

#include "mlir/Pass/Pass.h"

namespace zerocc {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "passes/Passes.h.inc"

struct StepOptions;

// The passes that read `StepOptions`.
std::unique_ptr<mlir::Pass> createGraphAutocast(const StepOptions &options);
std::unique_ptr<mlir::Pass> createGraphBuildStep(const StepOptions &options);
std::unique_ptr<mlir::Pass> createGraphChooseAttention(const StepOptions &options);
std::unique_ptr<mlir::Pass> createGraphChooseStoredTypes(const StepOptions &options);
std::unique_ptr<mlir::Pass> createGraphExpandExperts(const StepOptions &options);
std::unique_ptr<mlir::Pass> createGraphFuseLoss(const StepOptions &options);
std::unique_ptr<mlir::Pass> createGraphJoinMatmuls(const StepOptions &options);
std::unique_ptr<mlir::Pass> createGraphLora(const StepOptions &options);
std::unique_ptr<mlir::Pass> createGraphPadVocabulary(const StepOptions &options);
std::unique_ptr<mlir::Pass> createGraphSplitRows(const StepOptions &options);
std::unique_ptr<mlir::Pass> createGraphTileRows(const StepOptions &options);
std::unique_ptr<mlir::Pass> createSchedVerify(const StepOptions &options);
std::unique_ptr<mlir::Pass> createZeroFuseUpdate(const StepOptions &options);
std::unique_ptr<mlir::Pass> createZeroPartition(const StepOptions &options);
std::unique_ptr<mlir::Pass> createZeroPlan(const StepOptions &options);
std::unique_ptr<mlir::Pass> createZeroQuantizeGradients(const StepOptions &options);

} // namespace zerocc

#endif // ZEROCC_PASSES_PASSES_H
