// The cost model's view of the IR.

#ifndef ZEROCC_PASSES_COSTS_H
#define ZEROCC_PASSES_COSTS_H

#include "kernels/Call.h"
#include "passes/planner/CostModel.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/SymbolTable.h"

namespace zerocc {

/// On the module: a dictionary of `kRateFields`, `ranks_per_node` and `target`.
constexpr llvm::StringLiteral kHardwareAttr = "zero.hardware";

void setCostModel(mlir::ModuleOp module, const planner::CostModel &costs, kernels::Target target);

/// The CPU, unless the attribute says "cuda".
kernels::Target targetOf(mlir::ModuleOp module);

/// What the attribute leaves out keeps the value that `Rates` gives it, in one node of `worldSize`.
planner::CostModel costModelOf(mlir::ModuleOp module, int64_t worldSize);

/// What a compute op of `graph`, or a `sched` command other than a transfer, does.
planner::Work workOf(mlir::Operation *op, const mlir::SymbolTable &symbols);

} // namespace zerocc

#endif // ZEROCC_PASSES_COSTS_H
