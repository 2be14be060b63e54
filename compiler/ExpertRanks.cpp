// Weighs gathering the experts against sending tokens to them.

#include "compiler/ExpertRanks.h"

#include "dialects/graph/Graph.h"
#include "runtime/base/Error.h"
#include "runtime/base/Format.h"

#include <fmt/format.h>

using namespace mlir;

namespace zerocc {

bool hasExperts(ModuleOp model) {
  return model.walk([](graph::MixtureOp) { return WalkResult::interrupt(); }).wasInterrupted();
}

/// Completes "it ...", or is empty.
static std::string whyNot(int64_t ranks, ModuleOp model, const Options &options) {
  SmallVector<RankedTensorType> stacks;
  model.walk([&](graph::MixtureOp op) {
    stacks.append({op.getGateUp().getType(), op.getDown().getType()});
  });
  if (stacks.empty())
    return "needs a model with experts";
  if (options.extensions.quantizedGradients)
    return "does not go with 'zero_quantized_gradients'";

  for (RankedTensorType stack : stacks) {
    if (stack.getDimSize(0) % ranks != 0)
      return fmt::format("does not divide the model's {} experts", stack.getDimSize(0));

    // The norm is summed by blocks, which must be the same in every layout, as must quantised ones.
    const char *flag = options.reproducible   ? "--reproducible"
                       : options.fourBit      ? "--quantization_bit"
                       : options.smallMoments ? "--optim"
                                              : nullptr;
    if (flag && stack.getNumElements() / ranks % kernels::kBlockElements != 0)
      return fmt::format("leaves a rank experts that are not whole blocks of {} weights, as "
                         "'{}' needs",
                         kernels::kBlockElements, flag);
  }

  int64_t sharing = options.sequenceRanks.value_or(1);
  if (options.worldSize % (ranks * sharing) != 0)
    return fmt::format("does not divide the {} groups of ranks that split rows",
                       options.worldSize / sharing);

  // The mesh needs groups that nest.
  int64_t boundary = options.reproducible || sharing > 1 ? options.worldSize / ranks : ranks;
  for (std::optional<int64_t> group :
       {options.extensions.shardGroup, options.extensions.secondaryGroup})
    if (group > 1 && *group % boundary != 0 && boundary % *group != 0)
      return fmt::format("cuts across the groups of {} ranks of hpZ or MiCS", *group);
  return {};
}

/// Ranks that split a row hold the same experts.
static int64_t groupsInNode(const Options &options) {
  return options.ranksPerNode / options.sequenceRanks.value_or(1);
}

SmallVector<int64_t> expertRanksToTry(ModuleOp model, const Options &options) {
  if (int64_t given = options.expertRanks.value_or(0); given > 0) {
    if (std::string obstacle = given > 1 ? whyNot(given, model, options) : ""; !obstacle.empty())
      fail("'--expert_parallel_size' or 'autoep_size' is {}, which {}; make it auto", given,
           obstacle);
    return {given};
  }

  // Every token goes to every rank of its group, which only the links within a node can bear.
  int64_t inNode = groupsInNode(options);
  for (int64_t ranks = inNode; ranks > 1; --ranks)
    if (inNode % ranks == 0 && whyNot(ranks, model, options).empty())
      return {1, ranks};
  return {1};
}

std::string obstacleInNode(ModuleOp model, const Options &options) {
  int64_t ranks = groupsInNode(options);
  if (ranks <= 1)
    return options.ranksPerNode == 1 ? "a node has one rank" : "the ranks of a node split each row";
  std::string reason = whyNot(ranks, model, options);
  return reason.empty() ? "" : fmt::format("a size of {} {}", ranks, reason);
}

int64_t chooseExpertRanks(ArrayRef<ExpertTrial> trials, int64_t memoryLimit) {
  auto cost = [&](const ExpertTrial &trial) {
    return std::pair(std::max(trial.bytes, memoryLimit), trial.seconds);
  };
  return std::ranges::min(trials, {}, cost).ranks;
}

static std::string wording(int64_t ranks) {
  return ranks == 1 ? "every rank computes with all experts"
                    : fmt::format("tokens travel among groups of {} ranks", ranks);
}

void explainExpertRanks(const std::string &obstacle, ArrayRef<ExpertTrial> trials, int64_t chosen,
                        const Options &given, plan::PlanT &plan) {
  if (llvm::none_of(plan.parameters, [](const auto &parameter) { return parameter->chosen > 0; }))
    return;

  SmallVector<std::string> outcomes;
  for (const ExpertTrial &trial : trials)
    outcomes.push_back(
        trial.bytes > given.memoryLimit
            ? fmt::format("a size of {} needs {}", trial.ranks, formatBytes(trial.bytes))
            : fmt::format("a size of {} takes {:.3g} s a step", trial.ranks, trial.seconds));

  plan::DecisionT &decision = *plan.prediction->decisions.emplace_back(new plan::DecisionT);
  decision.subject = "expert parallelism";
  decision.choice = wording(chosen);
  decision.reason = given.expertRanks ? "the size is given"
                    : trials.empty()  ? obstacle
                                      : llvm::join(outcomes, ", and ");
}

} // namespace zerocc
