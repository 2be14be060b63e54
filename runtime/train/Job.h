// Gathers what a run needs before its ranks start.

#ifndef ZEROCC_RUNTIME_TRAIN_JOB_H
#define ZEROCC_RUNTIME_TRAIN_JOB_H

#include "runtime/data/Batches.h"
#include "runtime/data/DataLoader.h"
#include "runtime/flags/Hyperparameters.h"
#include "runtime/formats/CheckpointShards.h"
#include "runtime/train/OutputFolder.h"
#include "runtime/train/Reference.h"
#include "runtime/train/Reports.h"
#include "runtime/weights/InitialWeights.h"
#include "runtime/weights/ModelWriter.h"

namespace zerocc::runtime {

/// Where the model comes from, and where it goes.
struct ModelFiles {
  /// `isKeeper` is `OutputFolder`'s.
  ModelFiles(const plan::Plan &plan, const RunFlags &flags, bool isKeeper);

  /// Holds the tokenizer, and the weights unless an archive does; empty if there is none.
  std::filesystem::path modelFolder;
  OutputFolder output;
  InitialWeights weights;
  /// It writes to the output's draft.
  ModelWriter writer;
};

/// A run's inputs, read and checked once before its ranks start.
struct Job : ModelFiles {
  Job(const plan::Plan &plan, const RunFlags &flags, bool isKeeper);

  /// `--logging_steps`, `--eval_steps` or `--save_steps` in steps.
  int64_t interval(double flag) const;

  const InitialWeights &referenceWeights() const { return reference ? *reference : weights; }

  int64_t stepsDone() const { return checkpoint ? checkpoint->manifest.step : 0; }
  /// The training data, from where the checkpoint left it.
  Batches batches() const;
  Batches evalBatches() const;
  /// The epochs that are done after each step, which counts from 1.
  std::function<double(int64_t)> epochsAfter() const;

  const plan::Plan &plan;
  const RunFlags &flags;
  /// Null unless a loss has a reference other than `weights`.
  std::unique_ptr<InitialWeights> reference;
  /// The one to resume from.
  std::optional<Checkpoint> checkpoint;
  DataLoader loader;
  Dataset data;
  std::optional<Dataset> evalData;
  bool restartsEpoch;
  int64_t steps;
  ResolvedTraining training;
  /// Only the keeper, and so rank 0, has any.
  Reports reports;
};

/// `flags` with the plan's `--stage`, unless they name one that it allows.
RunFlags withStageOf(const plan::Plan &plan, RunFlags flags);

/// The checks of flags that need no file, for before any slow work.
void checkFlags(const plan::Plan &plan, const RunFlags &flags);

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_TRAIN_JOB_H
