// Finds the checkpoint to resume from, and checks that this run can continue it.

#include "runtime/train/Resume.h"

#include "runtime/base/Error.h"
#include "runtime/base/Paths.h"
#include "runtime/checkpoint/Folder.h"
#include "runtime/checkpoint/State.h"
#include "runtime/train/Settings.h"

#include <strings.h>

namespace zerocc::runtime {
namespace {

namespace fs = std::filesystem;

/// Under another step's name it would pass for another run's, and be moved while in use.
void checkNamedForItsStep(const Checkpoint &checkpoint, const CheckpointFolder &output) {
  fs::path proper = output.path(checkpoint.manifest.step);
  if (isSameFile(proper, checkpoint.folder))
    return;
  for (const auto &[step, path] : output.list())
    if (isSameFile(path, checkpoint.folder))
      fail("{}: holds step {}; rename it to {}, or move it out of '--output_dir'", path.string(),
           checkpoint.manifest.step, proper.filename().string());
}

/// Whether a row's number no longer tells which rows of the epoch have been learnt.
bool losesPlace(const Change &change, const Job &job) {
  bool reorders = change.name == "shuffle" || (change.name == "seed" && job.flags.shuffle);
  return change.name == kDataSetting || (reorders && job.checkpoint->manifest.row > 0);
}

/// Refuses a change that the rest of the run would not carry out.
void checkTakesEffect(const Change &change, const Job &job) {
  constexpr const char *kAfresh = "To train anew, name another '--output_dir' and resume nothing";
  std::string folder = job.checkpoint->folder;

  // Shortening a run to its checkpoint is a way to get the model.
  bool isLength = change.name == "max_steps" || change.name == "warmup_steps";
  if (job.stepsDone() == job.steps && !isLength)
    fail("{}: {}, but the run has no step left after step {}; raise '--max_steps' or "
         "'--num_train_epochs'. {}",
         folder, change.wording(), job.steps, kAfresh);

  if (change.name == "ref_model" && change.before != "null" &&
      job.plan.training()->has_reference() && job.flags.preferences.reference.empty())
    fail("{}: was trained against another reference than the model; give its '--ref_model' again",
         folder);

  if (losesPlace(change, job) && !job.flags.checkpoints.ignoreDataSkip)
    fail("{}: {}, so going on from the same row would pass over data that was never learnt; resume "
         "with the data and the flags that saved the checkpoint, or give --ignore_data_skip to "
         "start the epoch again. {}",
         folder, change.wording(), kAfresh);
}

} // namespace

std::string readStoredFile(const Checkpoint &checkpoint, std::string_view name) {
  std::string text;
  CheckpointReader(checkpoint).read(fileKey(name), [&](uint64_t, std::span<const std::byte> part) {
    text.append(reinterpret_cast<const char *>(part.data()), part.size());
  });
  return text;
}

std::optional<fs::path> findCheckpoint(const RunFlags &flags) {
  const std::string &name = flags.checkpoints.resumeFrom;
  auto is = [&](const char *word) { return strcasecmp(name.c_str(), word) == 0; };
  if (name.empty() || is("false"))
    return std::nullopt;

  bool isLatest = is("latest") || is("true");
  std::map<int64_t, fs::path> within = CheckpointFolder(isLatest ? flags.outputDir : name).list();
  if (isLatest)
    return within.empty() ? std::nullopt : std::optional(within.rbegin()->second);
  if (!within.empty())
    fail("'--resume_from_checkpoint' is '{}', which holds checkpoints; name one, such as {}", name,
         within.rbegin()->second.string());
  return name;
}

void checkResumable(const Job &job) {
  if (!job.checkpoint)
    return;
  const Manifest &manifest = job.checkpoint->manifest;
  std::string folder = job.checkpoint->folder;

  checkNamedForItsStep(*job.checkpoint, CheckpointFolder(job.output.path()));
  checkTensors(*job.checkpoint, describeTensors(job.plan, job.weights), job.weights.origin());
  if (manifest.step > job.steps)
    fail("{}: is at step {}, past the run's {}; raise '--max_steps', or resume from an earlier one",
         folder, manifest.step, job.steps);

  // New data is the likeliest reason for the others, so it is named first.
  std::vector<Change> changes = findChanges(manifest, describeSettings(job));
  std::ranges::partition(changes, [](auto &change) { return change.name == kDataSetting; });
  for (const Change &change : changes)
    checkTakesEffect(change, job);
  for (const Change &change : changes)
    warn("{}: {}; training goes on with the new value", folder, change.wording());
}

bool startsEpochAgain(const Job &job) {
  return job.checkpoint && job.flags.checkpoints.ignoreDataSkip &&
         std::ranges::any_of(findChanges(job.checkpoint->manifest, describeData(job)),
                             [&](const Change &change) { return losesPlace(change, job); });
}

int64_t lastEvaluatedStep(const Job &job) {
  if (!job.checkpoint)
    return 0;
  // With steps left, new evaluation data has its turn after them.
  const Manifest &manifest = job.checkpoint->manifest;
  bool isOutdated = manifest.step == job.steps && job.evalData &&
                    job.evalData->fingerprint() != manifest.evaluatedData;
  return isOutdated ? 0 : manifest.evaluatedStep;
}

kernels::StepState firstState(const Job &job) {
  const kernels::StepState &fresh = job.training.firstState;
  if (!job.checkpoint)
    return fresh;
  kernels::StepState state = job.checkpoint->manifest.state;
  if (!job.checkpoint->manifest.dynamicLossScale ||
      !job.training.hyperparameters.lossScaling.dynamic) {
    state.lossScale = fresh.lossScale;
    state.hysteresis = fresh.hysteresis;
  }
  return state;
}

} // namespace zerocc::runtime
