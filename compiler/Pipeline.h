// Runs the passes that take an imported model to a plan.

#ifndef ZEROCC_COMPILER_PIPELINE_H
#define ZEROCC_COMPILER_PIPELINE_H

#include "compiler/LongRows.h"
#include "compiler/RowLengths.h"
#include "runtime/base/Error.h"

#include "mlir/IR/BuiltinOps.h"

namespace zerocc {

/// Loads the dialects that a model and the passes use.
void loadDialects(mlir::MLIRContext &context);

/// Not even the smallest plan is within the memory limit.
struct DoesNotFit : Error {
  DoesNotFit(const std::string &message, int64_t needBytes)
      : Error(message), needBytes(needBytes) {}
  int64_t needBytes;
};

/// The same model for rows of another length.
using ModelOfLength = llvm::function_ref<mlir::OwningOpRef<mlir::ModuleOp>(int64_t)>;

/// Takes a model in `graph` to a verified schedule and returns its plan, all but `model` and the
/// code. The module is left with the plan's `graph.kernel` ops, in the order of `Plan.kernels`.
/// With `printIr`, the module is written to standard error after each pass.
/// Throws an Error that holds the passes' diagnostics.
plan::PlanT buildPlan(mlir::ModuleOp module, const Options &options, bool printIr = false,
                      const ShorterRows &shorter = {}, ModelOfLength build = {});

/// Whether `buildPlan` would find a plan. It spends no time on finding a fast one.
bool fitsInMemory(mlir::ModuleOp module, const Options &given);

/// What the smallest plan needs, under options that a `Ladder` has given.
Need measureNeed(mlir::ModuleOp module, Options options);

} // namespace zerocc

#endif // ZEROCC_COMPILER_PIPELINE_H
