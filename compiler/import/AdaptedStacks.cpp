// Matches the names of stacks as PEFT does.

#include "compiler/import/AdaptedStacks.h"

#include "dialects/graph/Graph.h"

#include "llvm/Support/VersionTuple.h"

using namespace mlir;

namespace zerocc {

static std::vector<std::string> stacksEndingIn(ArrayRef<std::string> endings,
                                               const std::string &place, ModuleOp model) {
  std::vector<std::string> stacks;
  DenseSet<StringRef> used;
  for (auto parameter : model.getOps<graph::ParameterOp>()) {
    auto matching = llvm::filter_to_vector(
        llvm::map_range(endings, llvm::StaticCastTo<StringRef>), [&](StringRef ending) {
          return ("." + parameter.getName().str()).ends_with("." + ending.str());
        });
    if (!matching.empty() && parameter.getChosen() == 0)
      fail("{} names '{}', which is no stack of experts; choose from experts.gate_up_proj and "
           "experts.down_proj",
           place, parameter.getName().str());

    used.insert_range(matching);
    if (!matching.empty())
      stacks.push_back(parameter.getName().str());
  }

  for (const std::string &ending : endings)
    if (!used.contains(ending))
      fail("{} has '{}', which ends the name of no stack of experts; a mixture has "
           "experts.gate_up_proj and experts.down_proj",
           place, ending);
  return stacks;
}

/// Older versions give each factor the other's side of the matrix, which shapes need not reveal.
static void requireCurrentLayout(const Field &version) {
  llvm::VersionTuple parsed;
  if (version &&
      !parsed.tryParse(StringRef(version.string())
                           .take_while([](char c) { return c == '.' || llvm::isDigit(c); })
                           .rtrim('.')) &&
      parsed < llvm::VersionTuple(0, 19))
    version.reject("experts' factors are read as PEFT 0.19 and later lay them out, so merge this "
                   "adapter with the PEFT that made it");
}

std::vector<std::string> resolveStacks(const LoraFlags &flags, const Field &adapter,
                                       ModuleOp model) {
  std::vector<std::string> endings;
  if (flags.parameters)
    for (StringRef word : llvm::split(*flags.parameters, ','))
      endings.push_back(word.trim().str());
  std::vector<std::string> named = stacksEndingIn(endings, "'--lora_parameters'", model);
  if (!adapter)
    return named;

  Field listed = adapter["target_parameters"];
  endings.clear();
  for (const Field &ending : listed.elements())
    endings.push_back(ending.string());

  std::vector<std::string> own = stacksEndingIn(endings, listed.place(), model);
  if (flags.parameters && own != named)
    listed.reject("'--lora_parameters' names other stacks, so leave it out");
  if (!own.empty())
    requireCurrentLayout(adapter["peft_version"]);
  return own;
}

} // namespace zerocc
