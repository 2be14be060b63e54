// Checks one placed entry point for races, and for reads of bytes that hold something else.

#ifndef ZEROCC_PASSES_SCHED_REPLAY_H
#define ZEROCC_PASSES_SCHED_REPLAY_H

#include "dialects/sched/Access.h"

namespace zerocc {

/// Replays an entry point on the bytes of the arenas, and reports the first read of what was not
/// written, overlap of live buffers, or race. Every buffer must have an offset.
mlir::LogicalResult replay(mlir::func::FuncOp entry, const sched::Accesses &accesses);

} // namespace zerocc

#endif // ZEROCC_PASSES_SCHED_REPLAY_H
