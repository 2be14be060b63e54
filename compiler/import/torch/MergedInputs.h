// Refuses archives in which export may have merged two inputs.

#ifndef ZEROCC_COMPILER_IMPORT_TORCH_MERGEDINPUTS_H
#define ZEROCC_COMPILER_IMPORT_TORCH_MERGEDINPUTS_H

#include "compiler/import/torch/Program.h"

namespace zerocc::torch {

/// Export takes one tensor that its example gives twice for one input, and leaves the earlier name
/// unused. This refuses an archive in which that may have happened.
void checkForMergedInputs(const Archive &archive, const Program &program);

} // namespace zerocc::torch

#endif // ZEROCC_COMPILER_IMPORT_TORCH_MERGEDINPUTS_H
