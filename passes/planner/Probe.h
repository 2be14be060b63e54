// A module with one bucket and next to no model, on which the planner tries the applying passes.

#ifndef ZEROCC_PASSES_PLANNER_PROBE_H
#define ZEROCC_PASSES_PLANNER_PROBE_H

#include "passes/planner/BucketTrace.h"
#include "passes/planner/Buckets.h"

#include "mlir/IR/BuiltinOps.h"

namespace zerocc::planner {

/// What writes a probe's gradient.
struct GradientMix {
  static constexpr int64_t kShares = 64;
  /// The shares that a call writes which can accumulate in place.
  int64_t inPlaceShares = 0;
  /// Those among them that are a lookup's, which then touches only a few rows.
  int64_t lookupShares = 0;
  /// Whether the rest is padding, or else written by a kernel.
  bool restIsPadding = false;
};

/// The names of the locations in a probe, which the passes hand on to the commands that they make.
/// The rest of its commands belong to the update, or to the step as a whole.
constexpr llvm::StringLiteral kGatherLocation = "gather", kUseLocation = "use",
                              kGradientLocation = "gradient", kReduceLocation = "reduce";

struct Probe {
  mlir::OwningOpRef<mlir::ModuleOp> module;
  /// The size of its bucket, in `bucketUnit`s.
  int64_t units;
  /// The time of the kernels that write its gradient, before any pass has changed them.
  double gradientSeconds = 0;
};

/// Its `@train` gathers the bucket and uses it, twice, and then writes and reduces its gradient.
Probe buildProbe(const Problem &problem, const Bucket &like, const BucketPolicy &policy,
                 GradientMix mix);

/// Reads a probe whose commands have their streams.
BucketTrace readProbe(const Probe &probe, const CostModel &costs);

} // namespace zerocc::planner

#endif // ZEROCC_PASSES_PLANNER_PROBE_H
