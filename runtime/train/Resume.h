// Finding the checkpoint that a run continues, and weighing it against the run.

#ifndef ZEROCC_RUNTIME_TRAIN_RESUME_H
#define ZEROCC_RUNTIME_TRAIN_RESUME_H

#include "runtime/train/Job.h"

namespace zerocc::runtime {

/// A checkpoint holds the data's `TokenDescription` under this name.
constexpr const char *kDescriptionName = "token_description.json";

/// The key under which a checkpoint holds a file of the output folder.
inline std::string fileKey(std::string_view name) { return "file/" + std::string(name); }

/// That file's text; empty if the checkpoint lacks it.
std::string readStoredFile(const Checkpoint &checkpoint, std::string_view name);

/// The folder that `--resume_from_checkpoint` names; none if the run starts afresh.
std::optional<std::filesystem::path> findCheckpoint(const RunFlags &flags);

/// Refuses a checkpoint that the job cannot continue, and warns of each setting that has changed.
void checkResumable(const Job &job);

/// Whether `--ignore_data_skip` takes the job back to its epoch's first row. It does only if the
/// rows or their order have changed, or a job that is often restarted would never end.
bool startsEpochAgain(const Job &job);

/// The last step that the job need not evaluate again.
int64_t lastEvaluatedStep(const Job &job);

/// The state before the job's first step.
kernels::StepState firstState(const Job &job);

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_TRAIN_RESUME_H
