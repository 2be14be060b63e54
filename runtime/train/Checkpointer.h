// Saves and resumes a rank's training state.

#ifndef ZEROCC_RUNTIME_TRAIN_CHECKPOINTER_H
#define ZEROCC_RUNTIME_TRAIN_CHECKPOINTER_H

#include "runtime/Backend.h"
#include "runtime/checkpoint/Folder.h"
#include "runtime/train/BestModel.h"
#include "runtime/train/Preferences.h"

namespace zerocc::runtime {

/// One rank's part in saving and resuming. Every rank makes the same calls, with its device idle.
class Checkpointer {
public:
  /// `best` and `preferences` must outlive it. `best` is told where its checkpoint is.
  Checkpointer(const Job &job, BestModel &best, const Preferences &preferences, Arena &arena,
               HostChannel &channel, int rank);

  /// Refuses a disk that lacks room for the model, and for the run's first checkpoint if it is to
  /// save one. Only rank 0 calls it.
  void checkRoom() const;

  /// Under a launcher, each rank has looked for the checkpoint on its own.
  void checkSameCheckpoint();

  /// Fills the masters, the moments and the step's state, from the job's checkpoint if it has one,
  /// and has `runInit` derive the rest.
  void load(const std::function<void()> &runInit);

  /// Makes the output folder this run's, with the logs of the steps before. Only rank 0 calls it,
  /// once all have loaded, so that a damaged checkpoint costs nothing else.
  void claimFolder();

  /// Call it when the checkpoint that was resumed has only now been evaluated, and is the best.
  void keepResumedAsBest();

  /// Ask after the step's evaluation.
  bool isDue(int64_t step) const;

  /// Returns once `checkpoint-STEP` is committed. Only rank 0 needs to know `nonFiniteSteps`.
  void saveState(int64_t step, int64_t evaluatedStep, int64_t nonFiniteSteps);
  /// The same under `--save_only_model`; `write` puts the model in the folder that it is given.
  void saveModel(int64_t step, int64_t nonFiniteSteps,
                 const std::function<void(const std::filesystem::path &)> &write);

  /// The newest checkpoint that this run saved or resumed from; empty if there is none.
  const std::filesystem::path &newest() const { return newestPath; }
  bool hasSaved(int64_t step) const { return step == newestStep; }

  /// Under `--overwrite_output_dir`, removes zerocc's earlier checkpoints. Call it only once this
  /// run has left something in their place.
  void removeSuperseded();

private:
  int64_t interval() const;
  bool isScheduled(int64_t step) const;
  bool isOnlyForBest(int64_t step) const;
  bool willSave() const;
  std::string writeShard(int64_t step) const;
  Manifest describe(int64_t step);
  /// Runs `fill` on the draft and commits it; after a failure, removes it.
  void commit(int64_t step, int64_t nonFiniteSteps, const std::function<void()> &fill);
  void prune(int64_t step, int64_t nonFiniteSteps, std::optional<BestEvaluation> spared) const;
  /// Whether the newest checkpoint is in the output folder, under the name of its step.
  bool continuesFolder() const;
  void startFolderAnew();
  void draftCopyOfBest() const;
  void commitCopyOfBest();
  void noteSaved(int64_t step);
  void setAsideAfter(int64_t step);

  const Job &job;
  BestModel &best;
  const Preferences &preferences;
  const CheckpointFlags &flags;
  Arena &arena;
  HostChannel &channel;
  int rank;

  CheckpointFolder folder;
  Batches batches;
  std::optional<Manifest::Tensors> tensors;
  std::vector<std::filesystem::path> superseded;
  /// The one that was saved only for being the best so far.
  std::filesystem::path unscheduledBest;
  std::filesystem::path newestPath;
  int64_t newestStep = 0;
};

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_TRAIN_CHECKPOINTER_H
