// One module on its way through the passes, under one set of options.

#ifndef ZEROCC_COMPILER_COMPILATION_H
#define ZEROCC_COMPILER_COMPILATION_H

#include "compiler/Options.h"
#include "compiler/PassRunner.h"
#include "dialects/zero/Zero.h"

namespace zerocc {

class Compilation {
public:
  /// A budget that no plan meets, which makes the planner take its smallest.
  static constexpr int64_t kNoRoom = 0;

  /// The planner's bound may be a little too high, so a plan just past the limit may yet fit.
  static bool isWorthPlacing(int64_t bound, int64_t limit) { return bound <= limit + limit / 16; }

  /// Runs the `graph` passes. `longest`, if given, is the placed schedule of longer rows.
  Compilation(mlir::ModuleOp module, const Options &given, bool printIr,
              mlir::ModuleOp longest = {});

  /// Has the planner decide, and returns what it expects.
  zero::PlanAttr decide(mlir::ModuleOp module, int64_t budget);

  /// Returns the size of the device arena.
  int64_t apply(mlir::ModuleOp module);

  /// Decides and applies, and returns whether the arena is within `limit`. If it is not, the module
  /// is left decided for the least memory, and not applied.
  bool fit(mlir::ModuleOp module, int64_t budget, int64_t limit);

  bool fitsOnHost(mlir::ModuleOp placed) const;

  /// Moves the entry points of the module to `longest`, if they fit its arenas or these may grow.
  void mergeIntoLongest(mlir::OwningOpRef<mlir::ModuleOp> module, int64_t rowLength, bool mayGrow);

  /// Verifies the schedule, and gives the passes' warnings.
  void finish(mlir::ModuleOp module);

private:
  int64_t excessOnHost(mlir::ModuleOp placed) const;

  StepOptions options;
  mlir::ModuleOp longest;
  PassRunner runner;
  /// Those of the `graph` passes, which outlast a plan that is given up.
  std::vector<std::string> modelWarnings;
  /// What the planner leaves free on the host, for the gaps between buffers there.
  int64_t hostMargin = 0;
};

} // namespace zerocc

#endif // ZEROCC_COMPILER_COMPILATION_H
