// Finds the mildest way in which a model fits, and compiles it so for each row length.

#include "compiler/Pipeline.h"

#include "compiler/Compilation.h"
#include "compiler/ExpertRanks.h"
#include "compiler/LongRows.h"
#include "compiler/emit/Emit.h"
#include "dialects/sched/Sched.h"

#include <ranges>

using namespace mlir;
using namespace zerocc;

void zerocc::loadDialects(MLIRContext &context) { context.loadDialect<sched::SchedDialect>(); }

namespace {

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
    zero::PlanAttr plan =
        Compilation(*copy, options, /*printIr=*/false).decide(*copy, options.memoryLimit);
    trials.push_back({ranks, plan.getSeconds().getValueAsDouble(), plan.getBytes()});
  }

  options.expertRanks = chooseExpertRanks(trials, options.memoryLimit);
  return trials;
}

/// A copy of the model, taken through the `graph` passes.
struct Attempt {
  Attempt(ModuleOp model, Options given, bool printIr)
      : options(std::move(given)), trials(settleExpertRanks(model, options)), module(model.clone()),
        compilation(*module, options, printIr) {}

  Need need() const { return Need::of(options, zero::kPlanAttr.get(*module)); }

  Options options;
  SmallVector<ExpertTrial> trials;
  OwningOpRef<ModuleOp> module;
  Compilation compilation;
};

using Attempts = std::vector<std::unique_ptr<Attempt>>;

/// The planner's bound is never too low, but it may be too high, and more so for one plan than for
/// another. So any plan whose bound is near the least may prove to be the smallest.
void keepSmallest(Attempts &missed) {
  auto boundOf = [](const std::unique_ptr<Attempt> &attempt) { return attempt->need().bytes; };
  int64_t least = std::ranges::min(missed | std::views::transform(boundOf));
  std::erase_if(missed, [&](const auto &attempt) { return boundOf(attempt) > least + least / 8; });
}

/// Returns the first that fits after all, or refuses the one that needs the least.
std::unique_ptr<Attempt> placeOrRefuse(Attempts missed) {
  std::unique_ptr<Attempt> smallest;
  int64_t least = INT64_MAX;
  for (std::unique_ptr<Attempt> &attempt : missed) {
    int64_t need = attempt->compilation.apply(*attempt->module);
    if (need <= attempt->options.memoryLimit)
      return std::move(attempt);
    if (need < least) {
      least = need;
      smallest = std::move(attempt);
    }
  }

  // The verifier words the refusal, with what holds the memory.
  try {
    smallest->compilation.finish(*smallest->module);
  } catch (const Error &error) {
    throw DoesNotFit(error.what(), least);
  }
  return smallest;
}

/// Sets `need` to the placed plan's, if the planner's is near enough to the limit to place it.
bool smallestFits(Attempt &attempt, Need &need) {
  // The smallest plan would offload all that it may, and so overstate what the host must hold.
  const Options &options = attempt.options;
  bool offloadsAsNeeded = options.extensions.optimizer == Offload::Auto ||
                          options.extensions.parameters == Offload::Auto;
  constexpr double kRoomForPlacement = 0.97;
  int64_t budget = offloadsAsNeeded && !options.longRows ? kRoomForPlacement * options.memoryLimit
                                                         : Compilation::kNoRoom;

  Compilation &compilation = attempt.compilation;
  OwningOpRef<ModuleOp> smallest = attempt.module->clone();
  need = Need::of(options, compilation.decide(*smallest, budget));
  int64_t bound = need.bytes, limit = options.memoryLimit;
  if (!Compilation::isWorthPlacing(bound, limit))
    return false;

  need.bytes = compilation.apply(*smallest);
  if (need.bytes <= limit)
    return compilation.fitsOnHost(*smallest);

  // Only the gaps between its buffers overflow, and the plan that a compile finds may have fewer.
  return bound <= limit && compilation.fit(*attempt.module, limit, limit) &&
         compilation.fitsOnHost(*attempt.module);
}

} // namespace

plan::PlanT zerocc::buildPlan(ModuleOp module, const Options &given, bool printIr,
                              const ShorterRows &shorter, ModelOfLength build) {
  Ladder ladder(module, given);
  std::unique_ptr<Attempt> attempt;
  Attempts missed;
  for (;;) {
    std::optional<Options> options = ladder.next(/*seeksSmallest=*/true);
    if (!options) {
      attempt = placeOrRefuse(std::move(missed));
      break;
    }

    attempt = std::make_unique<Attempt>(module, *options, printIr);
    if (attempt->compilation.fit(*attempt->module, given.memoryLimit, given.memoryLimit))
      break;

    ladder.record(attempt->need());
    missed.push_back(std::move(attempt));
    keepSmallest(missed);
  }

  const Options &options = attempt->options;
  std::string obstacle = obstacleInNode(module, options);
  addShorterRows(*attempt->module, options, printIr, shorter, build);
  attempt->compilation.finish(*attempt->module);

  plan::PlanT plan = emitPlan(*attempt->module, options);
  explainExpertRanks(obstacle, attempt->trials, options.expertRanks.value_or(1), given, plan);
  ladder.explain(options, plan);

  module->setAttrs(attempt->module.get()->getAttrDictionary());
  module.getBodyRegion().takeBody(attempt->module->getBodyRegion());
  return plan;
}

bool zerocc::fitsInMemory(ModuleOp module, const Options &given) {
  Ladder ladder(module, given);
  while (std::optional<Options> options = ladder.next(/*seeksSmallest=*/false)) {
    Need need = measureNeed(module, *options);
    if (need.fits)
      return true;
    ladder.record(need);
  }
  return false;
}

Need zerocc::measureNeed(ModuleOp module, Options options) {
  options.overlapsUpdates = false;
  Attempt attempt(module, std::move(options), /*printIr=*/false);

  Need need;
  need.fits = smallestFits(attempt, need);
  return need;
}
