// Lists the ways to fit long rows, and foresees which are worth planning.

#include "compiler/LongRows.h"

#include "compiler/PassRunner.h"
#include "passes/Passes.h"
#include "runtime/base/Error.h"

#include <fmt/format.h>

#include <numeric>

using namespace mlir;

namespace zerocc {
namespace {

/// What divides the heads of every attention; 0 if there is none.
int64_t commonHeads(ModuleOp model, const Options &options) {
  OwningOpRef<ModuleOp> found;
  if (options.exported) {
    found = model.clone();
    model = *found;
    PassRunner(model.getContext(), /*printIr=*/false, /*verifiesEachPass=*/false)
        .run(model, [](OpPassManager &passes) { passes.addPass(createGraphFuseAttention()); });
  }

  int64_t heads = 0;
  model.walk(
      [&](graph::AttentionOp op) { heads = std::gcd(heads, graph::shapeOf(op.getQuery())[2]); });
  return heads;
}

/// Completes "it ...", or is empty.
std::string whyNot(int64_t ranks, int64_t heads, const Options &options) {
  if (heads == 0)
    return "needs attention that the fused kernel takes, as an exported model's is without a mask "
           "among its inputs and without a soft cap";
  if (heads % ranks != 0)
    return fmt::format("does not divide the model's {} attention heads", heads);

  int64_t experts = options.expertRanks.value_or(1);
  if (options.worldSize % (ranks * experts) != 0)
    return fmt::format("does not divide the world's {} groups of '--expert_parallel_size'",
                       options.worldSize / experts);

  // The mesh needs groups that nest.
  for (std::optional<int64_t> group :
       {options.extensions.shardGroup, options.extensions.secondaryGroup})
    if (group > 1 && *group % ranks != 0 && ranks % *group != 0)
      return fmt::format("cuts across the groups of {} ranks of hpZ or MiCS", *group);
  return {};
}

SmallVector<int64_t> sequenceRanksToTry(ModuleOp model, const Options &options) {
  // Splitting regroups sums, so in a reproducible run it cannot depend on the memory limit.
  if (options.sequenceRanks == 1 || options.worldSize == 1 ||
      (!options.sequenceRanks && (options.reproducible || options.fixedPolicy)))
    return {1};

  int64_t heads = commonHeads(model, options);
  if (int64_t given = options.sequenceRanks.value_or(0); given > 0) {
    if (std::string obstacle = whyNot(given, heads, options); !obstacle.empty())
      fail("'--sequence_parallel_size' is {}, which {}; make it auto", given, obstacle);
    return {given};
  }

  SmallVector<int64_t> sizes{1};
  for (int64_t ranks = 2; ranks <= heads; ++ranks)
    if (whyNot(ranks, heads, options).empty())
      sizes.push_back(ranks);
  return sizes;
}

} // namespace

Need Need::of(const Options &options, zero::PlanAttr plan) {
  return {.sequenceRanks = options.sequenceRanks.value_or(1),
          .longRows = options.longRows,
          .bytes = plan.getBytes(),
          .fixedBytes = plan.getBytes() - plan.getActivations(),
          .activationBytes = plan.getLeastActivations()};
}

Ladder::Ladder(ModuleOp model, const Options &given) : isGiven(given.sequenceRanks.has_value()) {
  for (int64_t ranks : sequenceRanksToTry(model, given)) {
    Options rung = given;
    rung.sequenceRanks = ranks;
    // The planner's choice must not change the global batch.
    rung.accumulation *= isGiven ? 1 : ranks;
    rungs.push_back(rung);

    // Tiles gain nothing unless they are computed again.
    rung.longRows = true;
    if (given.recompute != false && !given.fixedPolicy)
      rungs.push_back(rung);
  }
}

bool Ladder::mayFit(const Options &rung) const {
  // Placement and the ranks' own buffers keep these from being exact.
  constexpr double kDoubt = 0.95;
  bool shedsGradients = rung.longRows && rung.extensions.optimizer != Offload::None;

  return llvm::none_of(needs, [&](const Need &need) {
    double least = shedsGradients && !need.longRows ? 0 : need.fixedBytes;
    if (need.longRows || !rung.longRows)
      least += 1.0 * need.activationBytes * need.sequenceRanks / rung.sequenceRanks.value_or(1);
    return kDoubt * least > rung.memoryLimit;
  });
}

std::optional<Options> Ladder::next(bool seeksSmallest) {
  while (taken < rungs.size()) {
    const Options &rung = rungs[taken++];
    bool isWorthKnowing = seeksSmallest && taken == rungs.size() && !needs.empty() &&
                          needs.front().activationBytes > needs.front().fixedBytes;
    if (mayFit(rung) || isWorthKnowing)
      return rung;
  }
  return std::nullopt;
}

void Ladder::explain(const Options &chosen, plan::PlanT &plan) const {
  int64_t ranks = chosen.sequenceRanks.value_or(1);
  if (ranks == 1)
    return;

  plan::DecisionT &decision = *plan.prediction->decisions.emplace_back(new plan::DecisionT);
  decision.subject = "sequence parallelism";
  decision.choice = fmt::format("{} ranks split each row", ranks);
  decision.reason = isGiven ? "the size is given"
                            : fmt::format("fewer do not fit; {} times as many accumulation steps "
                                          "keep the global batch",
                                          ranks);
}

} // namespace zerocc
