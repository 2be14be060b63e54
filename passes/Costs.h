// The cost model's view of the IR: the hardware, an op's work, and a command's time.

#ifndef ZEROCC_PASSES_COSTS_H
#define ZEROCC_PASSES_COSTS_H

#include "dialects/sched/Access.h"
#include "passes/CostModel.h"

namespace zerocc {

/// Writes the module's `zero.hardware`.
void setCostModel(mlir::ModuleOp module, const CostModel &costs);

/// What `zero.hardware` leaves out keeps its value in `Rates`, in one node of `worldSize`.
CostModel costModelOf(mlir::ModuleOp module, int64_t worldSize);

/// The CPU, unless `zero.hardware` says "cuda".
kernels::Target targetOf(mlir::ModuleOp module);

/// What `hostLimit` leaves for the host arena. CPU ranks take both arenas from the same memory.
int64_t roomOnHost(mlir::ModuleOp module, int64_t hostLimit, int64_t deviceBytes);

/// What a kernel or a call of `graph` does, or a `sched` command that does not communicate.
kernels::Work workOf(mlir::Operation *op, const mlir::SymbolTable &symbols);

struct CommandCost {
  double seconds = 0;
  /// The part of that which would remain if its buffers were empty.
  double fixedSeconds = 0;

  /// Of a command that computes.
  kernels::Work work;
  /// Of a command that communicates. `sentBytes` is 0 for an exchange, where it differs by rank.
  TransferTime transfer;
  int64_t sentBytes = 0;
};

/// Prices `sched` commands, for the planner's probes and for the finished schedule alike.
class CommandPricer {
public:
  CommandPricer(mlir::ModuleOp module, const CostModel &costs)
      : symbols(module), accesses(module), costs(costs) {}

  CommandCost costOf(mlir::Operation *command) const;

private:
  mlir::SymbolTable symbols;
  sched::Accesses accesses;
  const CostModel &costs;
};

} // namespace zerocc

#endif // ZEROCC_PASSES_COSTS_H
