// Declares the function that runs a training job.

#ifndef ZEROCC_RUNTIME_TRAIN_RUN_H
#define ZEROCC_RUNTIME_TRAIN_RUN_H

#include "runtime/launch/Ranks.h"

namespace zerocc::runtime {

/// Checks the flags, the machine and the inputs, then starts the ranks and waits for them. Returns
/// the exit status: 0, or a `stoppedStatus` after a stop signal.
int runTraining(const plan::Plan &plan, const RunFlags &flags, const BackendFactory &create);

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_TRAIN_RUN_H
