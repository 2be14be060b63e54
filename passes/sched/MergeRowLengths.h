// What `sched-graft`, which merges the schedule of shorter rows into that of the longest, shares
// with the pipeline.

#ifndef ZEROCC_PASSES_SCHED_MERGEROWLENGTHS_H
#define ZEROCC_PASSES_SCHED_MERGEROWLENGTHS_H

#include "dialects/sched/Sched.h"

namespace zerocc {

/// The bytes of an arena that `shorter` needs beside the globals of `longest`. Both are placed.
int64_t arenaBeside(mlir::ModuleOp shorter, mlir::ModuleOp longest, zero::Place place);

} // namespace zerocc

#endif // ZEROCC_PASSES_SCHED_MERGEROWLENGTHS_H
