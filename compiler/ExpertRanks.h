// Chooses among how many ranks a mixture's experts are divided.

#ifndef ZEROCC_COMPILER_EXPERTRANKS_H
#define ZEROCC_COMPILER_EXPERTRANKS_H

#include "compiler/Options.h"

#include "mlir/IR/BuiltinOps.h"

namespace zerocc {

bool hasExperts(mlir::ModuleOp model);

/// The sizes that are worth planning, in order: the one that `options` gives, or else 1 and the
/// largest within a node. Refuses a given size that cannot work.
llvm::SmallVector<int64_t> expertRanksToTry(mlir::ModuleOp model, const Options &options);

/// Why the ranks of a node cannot divide the experts; empty if they can.
std::string obstacleInNode(mlir::ModuleOp model, const Options &options);

/// What the planner expects of the best plan with one size.
struct ExpertTrial {
  int64_t ranks;
  double seconds;
  int64_t bytes;
};

/// The fastest that fits, or else the smallest.
int64_t chooseExpertRanks(llvm::ArrayRef<ExpertTrial> trials, int64_t memoryLimit);

/// Adds that decision to the plan's report. `trials` is empty if there was no choice, and
/// `obstacle` is what `obstacleInNode` said.
void explainExpertRanks(const std::string &obstacle, llvm::ArrayRef<ExpertTrial> trials,
                        int64_t chosen, const Options &given, plan::PlanT &plan);

} // namespace zerocc

#endif // ZEROCC_COMPILER_EXPERTRANKS_H
