// Turns a model's failed check into an error for the user.

#include "runtime/data/Checks.h"

#include "runtime/base/Error.h"

namespace zerocc::runtime {

void requireChecksPassed(const plan::Plan &plan, const kernels::StepDecision &decision,
                         const Batches &batches, int64_t step) {
  auto checks = plan::items(plan.checks());
  if (decision.failedCheck < 1 || decision.failedCheck > std::ssize(checks))
    return;
  fail("{}: {}", batches.describeMicroBatch(step, decision.failedMicroBatch),
       plan::text(checks[decision.failedCheck - 1]));
}

} // namespace zerocc::runtime
