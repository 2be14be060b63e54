// Writes a finished run's results in the files that Trainer's users look for.

#ifndef ZEROCC_RUNTIME_TRAIN_RESULTS_H
#define ZEROCC_RUNTIME_TRAIN_RESULTS_H

#include "runtime/formats/CheckpointManifest.h"
#include "runtime/train/Monitor.h"

#include <filesystem>
#include <functional>

namespace zerocc::runtime {

constexpr const char *kAllResultsName = "all_results.json", *kEvalResultsName = "eval_results.json";

constexpr const char *kResultNames[] = {kAllResultsName, "train_results.json", kEvalResultsName,
                                        "trainer_state.json"};
constexpr const char *kPlotNames[] = {"training_loss.png", "training_eval_loss.png"};

/// What the logs in the output folder do not say.
struct RunFacts {
  /// Fewer steps than planned are done if the run stops early.
  int64_t steps = 0, plannedSteps = 0, rowsPerStep = 0, microBatch = 0;
  /// The step that the run resumed after, and the time on the clock since.
  int64_t resumedStep = 0;
  double seconds = 0;
  /// 0 for never.
  int64_t loggingSteps = 0, evalSteps = 0, saveSteps = 0;
  /// The epochs that are done after a step, which counts from 1.
  std::function<double(int64_t)> epochsAfter;
  /// Whether another program's files of those names may be replaced, and not set aside.
  bool overwrites = false;
  bool plots = false;

  std::optional<BestEvaluation> best;
  /// Empty if that step was not saved.
  std::filesystem::path bestCheckpoint;
  /// The saved model is that step's, and so are the evaluation's results.
  bool endsWithBest = false;
};

/// Over all steps that are logged, those before a resume included.
struct RunTotals {
  int64_t steps = 0;
  double seconds = 0, tokens = 0;
};

RunTotals writeResults(const std::filesystem::path &folder, const RunFacts &facts);

/// For a run that only evaluates.
void writeEvaluationResults(const std::filesystem::path &folder, const Evaluation &evaluation,
                            bool overwrites);

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_TRAIN_RESULTS_H
