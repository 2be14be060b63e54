// A model returns the mean loss of its micro-batch, and a step needs the mean of them all.

#ifndef ZEROCC_COMPILER_IMPORT_TORCH_MEANLOSS_H
#define ZEROCC_COMPILER_IMPORT_TORCH_MEANLOSS_H

#include "compiler/import/torch/Scope.h"
#include "runtime/formats/Plan.h"

namespace zerocc::torch {

struct SplitLoss {
  /// Over a step, the loss is the sum of the first over the sum of the second.
  mlir::Value sum, count;
  /// The value of the model that `count` is a copy of, if it has one.
  mlir::Value countInModel;
  /// Whether the loss divides by counts in a way that no one count can stand for.
  bool isApproximate = false;
};

/// If `loss` is made of means over one count that is taken from the data, such as that of the
/// labels, a micro-batch weighs as much as its count; otherwise as its `rows`. Describes the count.
SplitLoss splitLoss(mlir::Value loss, int64_t rows, plan::ModelT &description);

/// Whether `loss` adds up its terms without dividing them.
bool isBareSum(mlir::Value loss);

} // namespace zerocc::torch

#endif // ZEROCC_COMPILER_IMPORT_TORCH_MEANLOSS_H
