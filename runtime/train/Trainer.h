// Declares what each rank runs.

#ifndef ZEROCC_RUNTIME_TRAIN_TRAINER_H
#define ZEROCC_RUNTIME_TRAIN_TRAINER_H

#include "runtime/Backend.h"
#include "runtime/train/Job.h"

namespace zerocc::runtime {

/// One rank's whole run: it loads its shards, trains, evaluates, saves checkpoints and exports.
/// Rank 0 also reports. After a stop signal it saves a checkpoint, and returns without exporting.
void trainRank(const Job &job, Device &device, Communicator &communicator, HostChannel &channel);

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_TRAIN_TRAINER_H
