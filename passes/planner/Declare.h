// Writes decisions as IR: the mesh, and each bucket. The plan and the probes both use this.

#ifndef ZEROCC_PASSES_PLANNER_DECLARE_H
#define ZEROCC_PASSES_PLANNER_DECLARE_H

#include "dialects/zero/Zero.h"
#include "passes/Weights.h"
#include "passes/planner/Buckets.h"

namespace zerocc::planner {

/// A mesh with an axis ending at each size of group that collectives run in. Null if those groups
/// do not divide each other and the world.
zero::AxesAttr meshFor(const Problem &problem);

/// A `zero.bucket` of `parameters`, which are the bucket's tensors, and the state of any scales.
zero::BucketOp declareBucket(mlir::OpBuilder &builder, const Problem &problem, llvm::StringRef name,
                             const Bucket &bucket, const BucketPolicy &policy,
                             llvm::ArrayRef<Weight> weights);

} // namespace zerocc::planner

#endif // ZEROCC_PASSES_PLANNER_DECLARE_H
