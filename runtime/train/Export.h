// Taking the model, or the adapter, out of a checkpoint. It needs no rank and no data.

#ifndef ZEROCC_RUNTIME_TRAIN_EXPORT_H
#define ZEROCC_RUNTIME_TRAIN_EXPORT_H

#include "runtime/train/Job.h"

namespace zerocc::runtime {

/// Gives `writer` the checkpoint's masters, and from `weights` what is frozen.
void writeModelOf(const Checkpoint &checkpoint, const plan::Plan &plan,
                  const InitialWeights &weights, const ModelWriter &writer);

/// Puts the model of one of the job's own checkpoints in its output's draft.
void draftModelOf(const std::filesystem::path &checkpoint, const Job &job);

/// Writes the model in `--export_checkpoint` to `--output_dir`.
void exportCheckpoint(const plan::Plan &plan, const RunFlags &flags);

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_TRAIN_EXPORT_H
