// The losses of preference training, as formulas over what a model makes of each row.

#ifndef ZEROCC_COMPILER_IMPORT_OBJECTIVES_H
#define ZEROCC_COMPILER_IMPORT_OBJECTIVES_H

#include "dialects/graph/TensorBuilder.h"
#include "runtime/formats/Objective.h"

namespace zerocc {

/// Some rows of a micro-batch. Each member is a column with an element for each.
struct Answers {
  /// The log-probability of the row's targets, under the model and under the reference. A reward
  /// model has its reward as `sum`.
  mlir::Value sum, reference;
  /// The targets, or 1 for none.
  mlir::Value count;
  /// 1 for a chosen or desirable answer, -1 for any other, and 0 for filler.
  mlir::Value sign;
};

using LossNumbers = plan::PreferenceNumbers<mlir::Value>;

/// What a model returns.
struct Loss {
  mlir::Value sum, count;
  /// Null without preferences.
  mlir::Value scores = {};
};

/// `pairLoss` is `--pref_loss`, which only DPO heeds. Both fail on one that is unknown.
bool needsReference(plan::Objective objective, llvm::StringRef pairLoss);
Loss preferenceLoss(graph::TensorBuilder &b, plan::Objective objective, llvm::StringRef pairLoss,
                    const Answers &rows, const LossNumbers &numbers);

} // namespace zerocc

#endif // ZEROCC_COMPILER_IMPORT_OBJECTIVES_H
