// Chooses the layers and modules to train by their names, as LLaMA-Factory does.

#include "compiler/import/Freeze.h"

#include "compiler/import/Lora.h"
#include "runtime/base/Error.h"

#include <fmt/format.h>

#include <set>

using namespace mlir;

namespace zerocc {
namespace {

using Names = std::set<std::string>;

/// Of "model.layers.3.mlp.up_proj.weight", layer 3 and "mlp". Of "model.norm.weight", "norm".
struct Location {
  std::optional<int64_t> layer;
  std::string module;
};

Location locate(StringRef name) {
  SmallVector<StringRef> parts;
  name.split(parts, '.');

  for (size_t index = 0; index + 1 < parts.size(); ++index)
    if (int64_t layer = 0; !parts[index].getAsInteger(10, layer))
      return {layer, parts[index + 1].str()};
  return {std::nullopt, parts[parts.size() < 2 ? 0 : parts.size() - 2].str()};
}

Names choose(const char *flag, StringRef list, const Names &offered) {
  Names chosen;
  for (StringRef word : llvm::split(list, ',')) {
    std::string name = word.trim().str();
    if (name == "all")
      chosen.insert(offered.begin(), offered.end());
    else if (offered.contains(name))
      chosen.insert(name);
    else if (!name.empty())
      fail("'{}' has '{}', which is no such module; give all, or choose from {}", flag, name,
           fmt::join(offered, ", "));
  }
  return chosen;
}

} // namespace

void freezeAllButLastVector(ModuleOp model) {
  graph::ParameterOp last;
  for (auto parameter : model.getOps<graph::ParameterOp>()) {
    parameter.setFrozen(true);
    if (!last || parameter.getType().getRank() == 1)
      last = parameter;
  }
  last.setFrozen(false);
}

void freezeAllBut(const FreezeFlags &flags, ModuleOp model) {
  int64_t layers = 0;
  Names inLayers, outside;
  for (auto parameter : model.getOps<graph::ParameterOp>()) {
    for (const std::string &name : namesOf(parameter)) {
      auto [layer, module] = locate(name);
      layers = std::max(layers, layer.value_or(-1) + 1);
      (layer ? inLayers : outside).insert(module);
    }
  }

  Names modules = choose("--freeze_trainable_modules", flags.modules, inLayers);
  Names extra = choose("--freeze_extra_modules", flags.extraModules, outside);
  auto isChosen = [&](const std::string &name) {
    auto [layer, module] = locate(name);
    if (!layer)
      return extra.contains(module);
    bool isInRange = flags.layers > 0 ? *layer >= layers - flags.layers : *layer + flags.layers < 0;
    return isInRange && modules.contains(module);
  };

  // A reward model's head may be new, so it is always trained.
  if (isRewardModel(model))
    extra.insert(moduleOf(plan::kRewardHead));

  bool trainsAny = false;
  for (auto parameter : model.getOps<graph::ParameterOp>()) {
    if (llvm::none_of(namesOf(parameter), isChosen))
      parameter.setFrozen(true);
    trainsAny |= !parameter.getFrozen();
  }
  if (!trainsAny)
    fail("'--finetuning_type' is freeze, and leaves nothing to train in a model of {} numbered "
         "layers; give '--freeze_trainable_layers' or '--freeze_extra_modules'",
         layers);
}

} // namespace zerocc
