// The order of the passes, and the pipelines that `zerocc-opt` offers.

#include "passes/Pipelines.h"

#include "passes/OptionTable.h"
#include "passes/Passes.h"

#include "mlir/Pass/PassRegistry.h"

using namespace mlir;
using namespace zerocc;

void zerocc::addGraphPasses(OpPassManager &passes, const StepOptions &options) {
  if (options.exported) {
    passes.addPass(createGraphFuseAttention());
    passes.addPass(createGraphSimplifyLayout());
    passes.addPass(createGraphRelaxResiduals());
  }
  if (options.fourBit || options.fp8)
    passes.addPass(createGraphChooseStoredTypes(options));
  if (options.lora)
    passes.addPass(createGraphLora(options));
  if (options.smallMoments)
    passes.addPass(createGraphShrinkMoments());

  passes.addPass(createGraphFuseLoss(options));
  passes.addPass(createGraphPadVocabulary(options));
  passes.addPass(createGraphJoinMatmuls(options));
  passes.addPass(createGraphFuseResiduals());

  if (options.sequenceRanks > 1)
    passes.addPass(createGraphSplitRows(options));
  passes.addPass(createGraphCompactLoss());
  // Tiles regroup sums, so in a reproducible run they cannot depend on the memory limit.
  if (options.longRows || options.reproducible)
    passes.addPass(createGraphTileRows(options));
  passes.addPass(createGraphExpandExperts(options));

  // The chunks set the order of the loss's sums, so a reproducible run leaves the planner no
  // choice.
  if (!options.reproducible && options.chunkRows == 0)
    passes.addPass(createGraphVaryLoss());

  passes.addPass(createGraphAutodiff());
  passes.addPass(createGraphDecompose());
  passes.addPass(createGraphAutocast(options));
  passes.addPass(createGraphVerifyPrecision());
  passes.addPass(createGraphChooseAttention(options));
  if (options.fourBit)
    passes.addPass(createGraphDecodeWeights());
  if (options.fp8)
    passes.addPass(createGraphUseFp8());
  passes.addPass(createGraphPadGradients());
  passes.addPass(createGraphFuse());
  if (options.expertRanks > 1)
    passes.addPass(createGraphSkipEmptyRows());
  if (options.expertRanks > 1 || options.sequenceRanks > 1)
    passes.addPass(createGraphHoistCollectives());
}

static void addMicroBatchPasses(OpPassManager &passes, const StepOptions &options) {
  passes.addPass(createZeroSelect());
  passes.addPass(createZeroRecompute());
  if (options.longRows)
    passes.addPass(createZeroOffloadActivations());
  passes.addPass(createZeroBucket());
  passes.addPass(createZeroPrefetch());
}

void zerocc::addStepPasses(OpPassManager &passes, const StepOptions &options) {
  passes.addPass(createGraphBuildStep(options));
  passes.addPass(createZeroPartition(options));

  // A pass that has nothing to do would still cost a run of the verifiers over the whole step.
  const Extensions &extensions = options.extensions;
  if (extensions.quantizedWeights || extensions.quantizedFrozen)
    passes.addPass(createZeroQuantizeWeights());
  passes.addPass(createZeroSecondaryShards());
  if (extensions.quantizedGradients)
    passes.addPass(createZeroQuantizeGradients(options));

  passes.addPass(createZeroFuseUpdate(options));
  if (extensions.optimizer != Offload::None || extensions.parameters != Offload::None)
    passes.addPass(createZeroOffload());
  passes.addPass(createZeroVerify());

  if (options.optimizer == Optimizer::Muon) {
    passes.addPass(createZeroExpandMuon());
    passes.addPass(createGraphFuse());
  }
}

void zerocc::addCommandPasses(OpPassManager &passes, const StepOptions &options) {
  passes.addPass(createSchedLower());
  if (!options.reproducible && options.accumulation > 1)
    passes.addPass(createSchedAccumulate());
  if (options.extensions.optimizer != Offload::None)
    passes.addPass(createSchedSliceUpdates());
  passes.addPass(createSchedStreams());
}

/// Reports show the memory of the longest rows only.
static void addPlacement(OpPassManager &passes, const StepOptions &options) {
  passes.addPass(createSchedPlace({.liveBytes = options.followed.empty()}));
}

void zerocc::addApplyingPasses(OpPassManager &passes, const StepOptions &options) {
  addMicroBatchPasses(passes, options);
  addStepPasses(passes, options);
  addCommandPasses(passes, options);
  addPlacement(passes, options);
}

void zerocc::addCheckingPasses(OpPassManager &passes, const StepOptions &options) {
  passes.addPass(createSchedVerify(options));
  passes.addPass(createSchedSimulate());
}

static void addZeroPasses(OpPassManager &passes, const StepOptions &options) {
  passes.addPass(createZeroPlan(options));
  addMicroBatchPasses(passes, options);
  addStepPasses(passes, options);
}

static void addSchedPasses(OpPassManager &passes, const StepOptions &options) {
  addCommandPasses(passes, options);
  addPlacement(passes, options);
  addCheckingPasses(passes, options);
}

static void addAllPasses(OpPassManager &passes, const StepOptions &options) {
  addGraphPasses(passes, options);
  addZeroPasses(passes, options);
  addSchedPasses(passes, options);
}

namespace {

/// Every pipeline takes every option, so that one string serves all the phases.
struct PipelineOptions : mlir::detail::PassOptions {
  TextOptions<mlir::detail::PassOptions> text{*this, {}};
};

} // namespace

static void registerPipeline(StringRef name, StringRef summary,
                             void (*addPasses)(OpPassManager &, const StepOptions &)) {
  auto build = [addPasses](OpPassManager &passes, StringRef given, OptionErrorHandler onError) {
    PipelineOptions parsed;
    StepOptions options;
    if (failed(parsed.parseFromString(given)) || failed(parsed.text.apply(options, onError)))
      return failure();

    addPasses(passes, options);
    return success();
  };
  auto listOptions = [](function_ref<void(const mlir::detail::PassOptions &)> list) {
    list(PipelineOptions());
  };
  registerPassPipeline(name, summary, build, listOptions);
}

void zerocc::registerPipelines() {
  registerPipeline("graph-pipeline", "From a model to one micro-batch of kernels and calls",
                   addGraphPasses);
  registerPipeline("zero-pipeline", "Plans, and builds the whole step", addZeroPasses);
  registerPipeline("sched-pipeline", "From the step to a placed and verified schedule",
                   addSchedPasses);
  registerPipeline("zerocc-pipeline", "From a model to a placed and verified schedule",
                   addAllPasses);
}
