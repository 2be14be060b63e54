// Turns the shares of the weights that a plan's settings name into a policy for each bucket.

#ifndef ZEROCC_PASSES_PLANNER_POLICIES_H
#define ZEROCC_PASSES_PLANNER_POLICIES_H

#include "passes/planner/Buckets.h"
#include "passes/planner/Settings.h"

namespace zerocc::planner {

/// Whether the config demands hpZ, and does not just leave it open.
inline bool requiresSecondary(const Extensions &extensions) {
  return extensions.secondaryGroup > 1;
}

/// What the settings ask for each bucket. `makeSchedule` takes away what the bounds forbid.
std::vector<BucketPolicy> choosePolicies(const Problem &problem, const std::vector<Bucket> &buckets,
                                         const Settings &settings);

} // namespace zerocc::planner

#endif // ZEROCC_PASSES_PLANNER_POLICIES_H
