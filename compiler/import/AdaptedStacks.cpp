// Matches the names of stacks as PEFT does.

#include "compiler/import/AdaptedStacks.h"

#include "dialects/graph/Graph.h"

#include "llvm/Support/VersionTuple.h"

using namespace mlir;

namespace zerocc {

bool isRouter(Operation *matmul) {
  return llvm::any_of(matmul->getUsers(), [](Operation *user) {
    return isa<graph::SoftmaxOp>(user) &&
           llvm::any_of(user->getUsers(), llvm::IsaPred<graph::TopKOp>);
  });
}

static AdaptedParameters endingIn(ArrayRef<std::string> endings, const std::string &place,
                                  ModuleOp model) {
  constexpr const char *kChoices =
      "a mixture has experts.gate_up_proj, experts.down_proj and gate.weight";
  DenseSet<StringRef> routers, used;
  model.walk([&](graph::ReadOp read) {
    if (llvm::any_of(read->getUsers(), isRouter))
      routers.insert(read.getParameter());
  });

  AdaptedParameters found;
  for (auto parameter : model.getOps<graph::ParameterOp>()) {
    std::string name = parameter.getName().str();
    auto matching = llvm::make_filter_range(
        endings, [&](const std::string &ending) { return ("." + name).ends_with("." + ending); });
    if (matching.empty())
      continue;
    if (parameter.getChosen() == 0 && !routers.contains(name))
      fail("{} names '{}', which is neither experts nor a router; {}", place, name, kChoices);

    used.insert_range(matching);
    (parameter.getChosen() > 0 ? found.stacks : found.routers).push_back(name);
  }

  for (const std::string &ending : endings)
    if (!used.contains(ending))
      fail("{} has '{}', which ends no such parameter's name; {}", place, ending, kChoices);
  return found;
}

/// Older versions give each factor the other's side of the matrix, which shapes need not reveal.
static void requireCurrentLayout(const Field &adapter) {
  // PEFT writes every key, and began to write its version in 0.18.
  Field version = adapter["peft_version"];
  if (!version && adapter.value().as_object().contains("init_lora_weights"))
    version.reject("this PEFT is older than 0.18, and lays out experts' factors otherwise, so "
                   "merge the adapter with it");

  llvm::VersionTuple parsed;
  if (version &&
      !parsed.tryParse(StringRef(version.string())
                           .take_while([](char c) { return c == '.' || llvm::isDigit(c); })
                           .rtrim('.')) &&
      parsed < llvm::VersionTuple(0, 19))
    version.reject("experts' factors are read as PEFT 0.19 and later lay them out, so merge this "
                   "adapter with the PEFT that made it");
}

AdaptedParameters resolveParameters(const LoraFlags &flags, const Field &adapter, ModuleOp model) {
  std::vector<std::string> endings;
  if (flags.parameters)
    for (StringRef word : llvm::split(*flags.parameters, ','))
      endings.push_back(word.trim().str());
  AdaptedParameters named = endingIn(endings, "'--lora_parameters'", model);
  if (!adapter)
    return named;

  Field listed = adapter["target_parameters"];
  endings.clear();
  for (const Field &ending : listed.elements())
    endings.push_back(ending.string());

  AdaptedParameters own = endingIn(endings, listed.place(), model);
  if (flags.parameters && own != named)
    listed.reject("'--lora_parameters' names others, so leave it out");
  if (!own.stacks.empty())
    requireCurrentLayout(adapter);
  return own;
}

bool doublesFusedRank(const Field &adapter) {
  Field ranks = adapter["rank_pattern"], alphas = adapter["alpha_pattern"];
  if (!ranks.isSet() && !alphas.isSet())
    return false;

  auto doubles = [&](const Field &pattern, const Field &usual) {
    constexpr const char *kFused = R"(.*\.gate_up_proj)";
    return pattern.keys().size() == 1 && pattern[kFused] && usual &&
           pattern[kFused].number(0, 1e10) == 2 * usual.number(0, 1e9);
  };
  // Under rsLoRA the two would not cancel.
  if (!doubles(ranks, adapter["r"]) || !doubles(alphas, adapter["lora_alpha"]) ||
      !adapter["target_parameters"].isSet() || adapter["use_rslora"].isSet())
    (ranks.isSet() ? ranks : alphas)
        .reject("that kind of LoRA is not supported, so use an adapter trained without it");
  return true;
}

} // namespace zerocc
