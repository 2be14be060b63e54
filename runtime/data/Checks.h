// Stops a run whose data fails one of the model's checks.

#ifndef ZEROCC_RUNTIME_DATA_CHECKS_H
#define ZEROCC_RUNTIME_DATA_CHECKS_H

#include "kernels/Step.h"
#include "runtime/data/Batches.h"

namespace zerocc::runtime {

/// Stops the run if the model failed one of its checks, such as that of an index it computed, on
/// the rows that `batches` has for `step` (from 0).
void requireChecksPassed(const plan::Plan &plan, const kernels::StepDecision &decision,
                         const Batches &batches, int64_t step);

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_DATA_CHECKS_H
