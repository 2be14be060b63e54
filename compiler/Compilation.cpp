// Runs the phases of the compiler on a module, and plans again where placement overflows.

#include "compiler/Compilation.h"

#include "passes/Costs.h"
#include "passes/Passes.h"
#include "passes/Pipelines.h"
#include "passes/sched/MergeRowLengths.h"
#include "runtime/base/Error.h"
#include "runtime/base/Format.h"
#include "runtime/formats/Calls.h"

using namespace mlir;
using namespace zerocc;
using sched::kMemoryAttr;

/// For shorter rows, the options that make them share the buckets and globals of `longest`. Chunks
/// like those of the longest take no more memory, and the same kernels.
static StepOptions following(StepOptions options, ModuleOp longest) {
  zero::PlanAttr plan = zero::kPlanAttr.get(longest);
  options.chunkRows = plan.getChunkRows();
  options.followed = plan.getSettings().asArrayRef();
  return options;
}

static void replace(ModuleOp module, ModuleOp with) {
  module->setAttrs(with->getAttrDictionary());
  module.getBodyRegion().takeBody(with.getBodyRegion());
}

Compilation::Compilation(ModuleOp module, const Options &given, bool printIr, ModuleOp longest)
    : options(longest ? following(given, longest) : StepOptions(given)), longest(longest),
      // Verifying takes half the time, and tiles repeat the same ops. `finish` checks the result.
      runner(module.getContext(), printIr, /*verifiesEachPass=*/!longest && !given.longRows) {
  setCostModel(module, {given.rates, given.ranksPerNode, plan::kernelTarget(given.target)});
  runner.run(module, [&](OpPassManager &passes) { addGraphPasses(passes, options); });
  modelWarnings = runner.warnings;
}

zero::PlanAttr Compilation::decide(ModuleOp module, int64_t budget) {
  StepOptions planning = options;
  planning.memoryLimit = budget;
  planning.hostMemoryLimit -= hostMargin;

  runner.warnings = modelWarnings;
  runner.run(module, [&](OpPassManager &passes) { passes.addPass(createZeroPlan(planning)); });
  return zero::kPlanAttr.get(module);
}

int64_t Compilation::apply(ModuleOp module) {
  runner.run(module, [&](OpPassManager &passes) { addApplyingPasses(passes, options); });
  return longest ? arenaBeside(module, longest, zero::Place::Device)
                 : kMemoryAttr.get(module).getDevice();
}

int64_t Compilation::excessOnHost(ModuleOp placed) const {
  sched::MemoryAttr memory = kMemoryAttr.get(placed);
  return memory.getHost() - roomOnHost(placed, options.hostMemoryLimit, memory.getDevice());
}

bool Compilation::fitsOnHost(ModuleOp placed) const { return excessOnHost(placed) <= 0; }

/// The planner bounds the bytes that are alive; test/compiler/EstimateTest.cpp holds it to that.
/// The gaps that placement leaves between buffers are known only afterwards. If they overflow the
/// limit, it plans again with room for them, and at last for the least memory.
bool Compilation::fit(ModuleOp module, int64_t budget, int64_t limit) {
  constexpr int kAttempts = 4;
  for (int attempt = 1;; ++attempt) {
    OwningOpRef<ModuleOp> decided = module.clone();
    int64_t live = decide(*decided, budget).getBytes();

    // A plan that misses its budget is the smallest.
    bool isSmallest = live > budget;
    if (isSmallest && !isWorthPlacing(live, limit)) {
      replace(module, *decided);
      return false;
    }

    OwningOpRef<ModuleOp> placed = isSmallest ? decided->clone() : decided.release();
    int64_t arena = apply(*placed);

    // The planner does not count the updates' buffers on the host. One at a time needs the fewest.
    int64_t onHost = longest ? 0 : excessOnHost(*placed);
    if (onHost > 0 && std::exchange(options.overlapsUpdates, false))
      continue;
    if (onHost > 0 && options.longRows && attempt <= kAttempts) {
      hostMargin += onHost + options.hostMemoryLimit / 1000;
      continue;
    }

    if (arena <= limit || isSmallest) {
      replace(module, arena <= limit ? *placed : *decided);
      return arena <= limit;
    }

    // The next plan's gaps may be larger, so each attempt leaves a little more room.
    int64_t excess = arena - limit, margin = attempt * (limit / 1000);
    budget = attempt < kAttempts ? std::max(kNoRoom, live - excess - margin) : kNoRoom;
  }
}

void Compilation::mergeIntoLongest(OwningOpRef<ModuleOp> module, int64_t rowLength, bool mayGrow) {
  sched::MemoryAttr memory = kMemoryAttr.get(longest);
  if (!fit(*module, zero::kPlanAttr.get(longest).getBytes(), memory.getDevice()))
    if (int64_t need = apply(*module), limit = mayGrow ? options.memoryLimit : memory.getDevice();
        need > limit)
      fail("they need {} more memory than the plan has", formatBytes(need - limit));
  if (!mayGrow && arenaBeside(*module, longest, zero::Place::Host) > memory.getHost())
    fail("they need more host memory than the plan has");

  sched::kRowLengthAttr.set(*module, rowLength);
  longest.push_back(module.release());
  runner.run(longest, [](OpPassManager &passes) { passes.addPass(createSchedGraft()); });
}

void Compilation::finish(ModuleOp module) {
  runner.run(module, [&](OpPassManager &passes) { addCheckingPasses(passes, options); });
  for (const std::string &warning : runner.warnings)
    warn("{}", warning);
}
