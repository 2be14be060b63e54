// Which weights are trained whole under LoRA: PEFT's `modules_to_save`.

#ifndef ZEROCC_COMPILER_IMPORT_SAVEDMODULES_H
#define ZEROCC_COMPILER_IMPORT_SAVEDMODULES_H

#include "runtime/formats/Plan_generated.h"

#include "mlir/IR/BuiltinOps.h"

#include <map>
#include <set>

namespace zerocc {

class SavedModules {
public:
  explicit SavedModules(mlir::ModuleOp model) : model(model) {}

  /// Adds the modules whose names end in `ending`, which `place` names. Returns whether there are
  /// any. `isContinued` says that an adapter has their weights already.
  bool add(const std::string &ending, const std::string &place, bool isContinued = false);

  bool contains(const std::string &weight) const { return starts.contains(weight); }

  /// For the adapter's config.
  std::set<std::string> endings;
  /// By the name of the model's weight.
  std::map<std::string, plan::StartT> starts;

private:
  mlir::ModuleOp model;
};

} // namespace zerocc

#endif // ZEROCC_COMPILER_IMPORT_SAVEDMODULES_H
