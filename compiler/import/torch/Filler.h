// An archive fixes its micro-batch, so an epoch's last is filled up with copies of its rows. They
// must not count: the loss is to be the one that PyTorch finds for the real rows alone.

#ifndef ZEROCC_COMPILER_IMPORT_TORCH_FILLER_H
#define ZEROCC_COMPILER_IMPORT_TORCH_FILLER_H

#include "compiler/import/torch/RowFlow.h"

namespace zerocc::torch {

/// Rewrites the sums and means that `flow` found to leave filler out. `share` is the input that
/// says how much of the micro-batch is real. Returns the factor that then makes `count`, and the
/// sum that goes with it, those of the real rows.
mlir::Value leaveOutFiller(const RowFlow &flow, mlir::Value share, mlir::Value count);

} // namespace zerocc::torch

#endif // ZEROCC_COMPILER_IMPORT_TORCH_FILLER_H
