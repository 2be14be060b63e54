// Matches the names of modules as PEFT does.

#include "compiler/import/SavedModules.h"

#include "compiler/import/Lora.h"
#include "passes/graph/AdapterNames.h"
#include "runtime/base/Error.h"

#include <fmt/format.h>

using namespace mlir;

namespace zerocc {

/// Its names in the model, without those that a file of the model's body alone would use.
static std::vector<std::string> pathsOf(graph::ParameterOp parameter) {
  std::vector<std::string> names = namesOf(parameter);
  std::erase_if(names, [&](auto &name) { return parameter.getName().ends_with("." + name); });
  return names;
}

static bool liesIn(const std::string &weight, const std::string &module) {
  return ("." + weight).find("." + module + ".") != std::string::npos;
}

bool SavedModules::add(const std::string &ending, const std::string &place, bool isContinued) {
  bool isFound = false;
  for (auto parameter : model.getOps<graph::ParameterOp>()) {
    std::vector<std::string> paths = pathsOf(parameter);
    for (const std::string &path : paths) {
      if (!liesIn(path, ending))
        continue;
      if (parameter.getChosen() > 0)
        fail("{} names '{}', which an adapter cannot hold whole; leave it out, or use "
             "'--finetuning_type' freeze",
             place, path);
      if (paths.size() > 2 || (paths.size() == 2 && paths[1] != "lm_head.weight"))
        fail("{} names a weight that {} share, and only a head can be untied; leave it out", place,
             fmt::join(paths, " and "));

      plan::StartT start;
      start.parameter = savedName(path);
      start.sources = storedNamesOf(parameter);
      start.kind = isContinued ? plan::StartKind::Continued : plan::StartKind::Copy;
      starts.try_emplace(path, std::move(start));
      isFound = true;
    }
  }

  if (isFound)
    endings.insert(ending);
  return isFound;
}

} // namespace zerocc
