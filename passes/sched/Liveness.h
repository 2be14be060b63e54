// When each temporary buffer holds something, on one clock that runs through all entry points.

#ifndef ZEROCC_PASSES_SCHED_LIVENESS_H
#define ZEROCC_PASSES_SCHED_LIVENESS_H

#include "dialects/sched/Sched.h"
#include "passes/sched/Placement.h"

#include "llvm/ADT/MapVector.h"

namespace zerocc::sched {

/// Time is the order in which ops are issued. A buffer lives from the issue of its first command
/// until compute has run, or has waited for, its last.
struct Liveness {
  explicit Liveness(mlir::ModuleOp module);

  /// Of each `sched.alloc` that is used.
  llvm::MapVector<mlir::Operation *, Lifetime> lifetimes;
  llvm::SmallVector<std::pair<mlir::Operation *, int64_t>> commandTimes;
};

} // namespace zerocc::sched

#endif // ZEROCC_PASSES_SCHED_LIVENESS_H
