// Turns run flags and the config's settings into what the device trains with.

#ifndef ZEROCC_RUNTIME_FLAGS_HYPERPARAMETERS_H
#define ZEROCC_RUNTIME_FLAGS_HYPERPARAMETERS_H

#include "kernels/Step.h"
#include "runtime/flags/RunFlags.h"
#include "runtime/formats/Plan.h"

namespace zerocc::runtime {

struct ResolvedTraining {
  kernels::Hyperparameters hyperparameters;
  kernels::StepState firstState;
};

/// Fails on a value out of range, and on a flag that disagrees with a fixed setting. `steps` is the
/// length of the run; to check flags before the data is read, pass none.
ResolvedTraining resolveTraining(const plan::Training &training, const RunFlags &flags,
                                 std::optional<int64_t> steps);

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_FLAGS_HYPERPARAMETERS_H
