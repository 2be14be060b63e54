// Where PyTorch would raise an error, or needs more bits than zerocc has, a kernel goes on with a
// wrong number. So a model says what it relies on. That is proved while compiling if it can be, and
// otherwise tested in each micro-batch.

#ifndef ZEROCC_PASSES_GRAPH_CHECKS_H
#define ZEROCC_PASSES_GRAPH_CHECKS_H

#include "dialects/graph/TensorBuilder.h"
#include "passes/graph/Intervals.h"

namespace zerocc {

/// Each element of `tensor` is `allowed`, or equals `exempt`.
struct Check {
  mlir::Value tensor;
  Interval allowed;
  std::optional<int64_t> exempt;
  /// The cause, the remedy and the place, should it fail.
  std::string problem;

  bool admits(double number) const { return allowed.contains(number) || number == exempt; }
};

/// Adds the tests of the checks that cannot be settled now, and returns their verdict: 0, or the
/// count by which a micro-batch reports the first that failed. It is null if nothing needs a test.
/// Throws an Error for a check that would fail whatever the data.
mlir::Value addChecks(graph::TensorBuilder &b, mlir::ModuleOp module, llvm::ArrayRef<Check> checks);

/// The count that a model must return, given its loss's and the `verdict`.
mlir::Value reportVerdict(graph::TensorBuilder &b, mlir::Value verdict, mlir::Value count);

} // namespace zerocc

#endif // ZEROCC_PASSES_GRAPH_CHECKS_H
