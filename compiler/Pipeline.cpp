// Takes a model through the passes: once for the longest rows, and once for each shorter length.

#include "compiler/Pipeline.h"

#include "compiler/ExpertRanks.h"
#include "compiler/PassRunner.h"
#include "compiler/emit/Emit.h"
#include "passes/Costs.h"
#include "passes/Passes.h"
#include "passes/Pipelines.h"
#include "passes/sched/MergeRowLengths.h"
#include "runtime/base/Format.h"
#include "runtime/formats/Calls.h"

using namespace mlir;
using namespace zerocc;
using sched::kMemoryAttr;

void zerocc::loadDialects(MLIRContext &context) { context.loadDialect<sched::SchedDialect>(); }

/// For shorter rows, the options that make them share the buckets and globals of `longest`. Chunks
/// like those of the longest take no more memory, and the same kernels.
static StepOptions following(StepOptions options, ModuleOp longest) {
  zero::PlanAttr plan = zero::kPlanAttr.get(longest);
  options.chunkRows = plan.getChunkRows();
  options.followed = plan.getSettings().asArrayRef();
  return options;
}

static bool fitsOnHost(ModuleOp placed, const StepOptions &options) {
  sched::MemoryAttr memory = kMemoryAttr.get(placed);
  return memory.getHost() <= roomOnHost(placed, options.hostMemoryLimit, memory.getDevice());
}

namespace {

/// A budget that no plan meets, which makes the planner take its smallest.
constexpr int64_t kNoRoom = 0;

/// The compilation of one module.
class Compilation {
public:
  /// Runs the `graph` passes. `longest`, if given, is the placed schedule of longer rows.
  Compilation(ModuleOp module, const Options &given, bool printIr, ModuleOp longest = {})
      : options(longest ? following(given, longest) : StepOptions(given)), longest(longest),
        // Verifying takes half the time. `finish` checks what shorter rows have added.
        runner(module.getContext(), printIr, /*verifiesEachPass=*/!longest) {
    setCostModel(module, {given.rates, given.ranksPerNode, plan::kernelTarget(given.target)});
    runner.run(module, [&](OpPassManager &passes) { addGraphPasses(passes, options); });
    modelWarnings = runner.warnings;
  }

  /// Returns the most bytes that will be alive at once.
  int64_t decide(ModuleOp module, int64_t budget) {
    StepOptions planning = options;
    planning.memoryLimit = budget;

    runner.warnings = modelWarnings;
    runner.run(module, [&](OpPassManager &passes) { passes.addPass(createZeroPlan(planning)); });
    return zero::kPlanAttr.get(module).getBytes();
  }

  /// Returns the size of the device arena.
  int64_t apply(ModuleOp module) {
    runner.run(module, [&](OpPassManager &passes) { addApplyingPasses(passes, options); });
    return longest ? arenaBeside(module, longest, zero::Place::Device)
                   : kMemoryAttr.get(module).getDevice();
  }

  /// Decides and applies, and returns the size of the arena, which may be over `limit`.
  ///
  /// The planner bounds the bytes that are alive; test/compiler/EstimateTest.cpp holds it to that.
  /// The gaps that placement leaves between buffers are known only afterwards. If they overflow the
  /// limit, it plans again with room for them, and at last for the least memory.
  int64_t fit(ModuleOp module, int64_t budget, int64_t limit) {
    constexpr int kAttempts = 4;
    for (int attempt = 1;; ++attempt) {
      OwningOpRef<ModuleOp> trial = module.clone();
      int64_t live = decide(*trial, budget), arena = apply(*trial);

      // The planner does not count the host's memory. One update at a time needs the least of it.
      if (!longest && options.overlapsUpdates && !fitsOnHost(*trial, options)) {
        options.overlapsUpdates = false;
        continue;
      }

      // Once the planner has missed its budget, it has already taken its smallest plan.
      if (arena <= limit || live > budget) {
        module->setAttrs(trial.get()->getAttrDictionary());
        module.getBodyRegion().takeBody(trial->getBodyRegion());
        return arena;
      }

      // The next plan's gaps may be larger, so each attempt leaves a little more room.
      int64_t excess = arena - limit, margin = attempt * (limit / 1000);
      budget = attempt < kAttempts ? std::max(kNoRoom, live - excess - margin) : kNoRoom;
    }
  }

  /// Moves the entry points of the module to `longest`, if they fit its arenas or these may grow.
  void mergeIntoLongest(OwningOpRef<ModuleOp> module, int64_t rowLength, bool mayGrow) {
    sched::MemoryAttr memory = kMemoryAttr.get(longest);
    int64_t need = fit(*module, zero::kPlanAttr.get(longest).getBytes(), memory.getDevice());

    if (int64_t limit = mayGrow ? options.memoryLimit : memory.getDevice(); need > limit)
      fail("they need {} more memory than the plan has", formatBytes(need - limit));
    if (!mayGrow && arenaBeside(*module, longest, zero::Place::Host) > memory.getHost())
      fail("they need more host memory than the plan has");

    sched::kRowLengthAttr.set(*module, rowLength);
    longest.push_back(module.release());
    runner.run(longest, [](OpPassManager &passes) { passes.addPass(createSchedGraft()); });
  }

  void finish(ModuleOp module) {
    runner.run(module, [&](OpPassManager &passes) { addCheckingPasses(passes, options); });
    for (const std::string &warning : runner.warnings)
      warn("{}", warning);
  }

private:
  StepOptions options;
  ModuleOp longest;
  PassRunner runner;
  /// Those of the `graph` passes, which outlast a plan that is given up.
  std::vector<std::string> modelWarnings;
};

void addShorterRows(ModuleOp longest, const Options &options, bool printIr,
                    const ShorterRows &shorter, ModelOfLength build) {
  for (int64_t length : shorter.lengths) {
    try {
      OwningOpRef<ModuleOp> module = build(length);
      Compilation compilation(*module, options, printIr, longest);
      compilation.mergeIntoLongest(std::move(module), length, /*mayGrow=*/shorter.named);
    } catch (const Error &error) {
      if (shorter.named)
        fail("rows of {} tokens cannot be planned: {}; take them out of '--row_lengths'", length,
             error.what());
      warn("rows of {} tokens are left out of the plan: {}; to have them, name them in "
           "'--row_lengths'",
           length, error.what());
    }
  }
}

/// Sets `options.expertRanks`. Each size makes another program, so each is planned on a copy of the
/// model. Returns what came of them, or nothing if there is only one.
SmallVector<ExpertTrial> settleExpertRanks(ModuleOp model, Options &options) {
  SmallVector<int64_t> sizes = expertRanksToTry(model, options);
  options.expertRanks = sizes.front();
  if (sizes.size() == 1)
    return {};

  SmallVector<ExpertTrial> trials;
  for (int64_t ranks : sizes) {
    options.expertRanks = ranks;
    OwningOpRef<ModuleOp> copy = model.clone();
    int64_t bytes =
        Compilation(*copy, options, /*printIr=*/false).decide(*copy, options.memoryLimit);
    trials.push_back({ranks, zero::kPlanAttr.get(*copy).getSeconds().getValueAsDouble(), bytes});
  }

  options.expertRanks = chooseExpertRanks(trials, options.memoryLimit);
  return trials;
}

} // namespace

plan::PlanT zerocc::buildPlan(ModuleOp module, const Options &given, bool printIr,
                              const ShorterRows &shorter, ModelOfLength build) {
  Options options = given;
  SmallVector<ExpertTrial> trials = settleExpertRanks(module, options);
  std::string obstacle = obstacleInNode(module, given);

  Compilation compilation(module, options, printIr);
  int64_t limit = options.memoryLimit, need = compilation.fit(module, limit, limit);
  if (need <= limit)
    addShorterRows(module, options, printIr, shorter, build);

  try {
    compilation.finish(module);
  } catch (const Error &error) {
    if (need > limit)
      throw DoesNotFit(error.what(), need);
    throw;
  }

  plan::PlanT plan = emitPlan(module, options);
  explainExpertRanks(obstacle, trials, options.expertRanks.value_or(1), given, plan);
  return plan;
}

bool zerocc::fitsInMemory(ModuleOp module, Options options) {
  options.overlapsUpdates = false;
  settleExpertRanks(module, options);
  Compilation compilation(module, options, /*printIr=*/false);

  // The smallest plan would offload all that it may, and so overstate what the host must hold.
  const Extensions &extensions = options.extensions;
  bool offloadsAsNeeded =
      extensions.optimizer == Offload::Auto || extensions.parameters == Offload::Auto;
  constexpr double kRoomForPlacement = 0.97;
  int64_t budget = offloadsAsNeeded ? kRoomForPlacement * options.memoryLimit : kNoRoom;

  return compilation.decide(module, budget) <= options.memoryLimit &&
         compilation.apply(module) <= options.memoryLimit && fitsOnHost(module, options);
}
