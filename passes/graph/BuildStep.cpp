// Builds the entry points of a step and of an evaluation, by inlining a micro-batch's function.

#include "passes/OptionTable.h"
#include "passes/Passes.h"
#include "passes/Utilities.h"

#include "mlir/IR/IRMapping.h"

namespace zerocc {
#define GEN_PASS_DEF_GRAPHBUILDSTEP
#include "passes/Passes.h.inc"
} // namespace zerocc

using namespace mlir;
using namespace zerocc;
using namespace zerocc::graph;

/// Writes out `function` for one micro-batch. Its argument that is no input is the seed.
static void inlineMicroBatch(ImplicitLocOpBuilder &b, func::FuncOp function, Value index,
                             Value seed) {
  IRMapping mapping;
  for (BlockArgument argument : function.getArguments()) {
    StringAttr name = inputNameOf(argument);
    if (!argument.use_empty())
      mapping.map(argument, name ? InputOp::create(b, argument.getType(), name, index) : seed);
  }
  for (Operation &op : function.front().without_terminator())
    b.clone(op, mapping);
  Operation *results = function.front().getTerminator();
  LossOp::create(b, mapping.lookup(results->getOperand(0)), mapping.lookup(results->getOperand(1)),
                 index, mapping.lookupOrNull(routingOf(function)),
                 mapping.lookupOrNull(scoresOf(function)));
}

static void inlineMicroBatches(ImplicitLocOpBuilder &b, func::FuncOp function, int64_t begin,
                               int64_t end, Value seed) {
  if (begin >= end)
    return;
  Value first = arith::ConstantIndexOp::create(b, begin);
  if (end - begin == 1)
    return inlineMicroBatch(b, function, first, seed);
  Value last = arith::ConstantIndexOp::create(b, end);
  auto loop = scf::ForOp::create(b, first, last, arith::ConstantIndexOp::create(b, 1));
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(loop.getBody());
  inlineMicroBatch(b, function, loop.getInductionVar(), seed);
}

namespace {

struct BuildStep : ConfiguredPass<zerocc::impl::GraphBuildStepBase<BuildStep>> {
  explicit BuildStep(const StepOptions &options = {}) : ConfiguredPass(options, {"accumulation"}) {}

  void runOnOperation() override {
    ModuleOp module = getOperation();
    func::FuncOp train = requireFunction(module, kTrainFunction, "run --graph-autodiff first");
    if (!train)
      return signalPassFailure();
    ImplicitLocOpBuilder b(module.getLoc(), &getContext());
    int64_t count = options.accumulation;

    kAccumulationAttr.set(addEntry(b, module, zero::kStepEntry), count);
    Value seed = SeedOp::create(b, RankedTensorType::get({1}, b.getF32Type()));
    inlineMicroBatches(b, train, 0, 1, seed);
    inlineMicroBatches(b, train, 1, count - 1, seed);
    inlineMicroBatches(b, train, std::max<int64_t>(1, count - 1), count, seed);
    PhaseOp::create(b, Phase::Update);
    train.erase();

    if (auto infer = module.lookupSymbol<func::FuncOp>(kInferFunction)) {
      kAccumulationAttr.set(addEntry(b, module, zero::kEvalEntry), count);
      inlineMicroBatches(b, infer, 0, count, {});
      PhaseOp::create(b, Phase::Update);
      infer.erase();
    }
  }
};

} // namespace

std::unique_ptr<Pass> zerocc::createGraphBuildStep(const StepOptions &options) {
  return std::make_unique<BuildStep>(options);
}
