// Records and judges the progress of a run.

#ifndef ZEROCC_RUNTIME_TRAIN_MONITOR_H
#define ZEROCC_RUNTIME_TRAIN_MONITOR_H

#include "kernels/Step.h"
#include "runtime/train/TensorBoard.h"

#include <filesystem>
#include <fstream>

namespace zerocc::runtime {

/// This many non-finite steps in a row stop a run.
constexpr int64_t kMaxNonFiniteSteps = 50;

/// Records what each step decided, and says when a run is not learning. One rank has it.
class Monitor {
public:
  struct Options {
    std::filesystem::path outputFolder;
    int64_t steps = 0;
    /// 0 prints no progress.
    int64_t loggingSteps = 0;
    kernels::LossScaling lossScaling;
    /// 0 unless the weights are pretrained.
    int64_t pretrainedVocabulary = 0;
    /// Where a resumed run stands.
    int64_t stepsDone = 0, updatesDone = 0, nonFiniteSteps = 0;
  };

  /// It appends to the logs in the folder.
  explicit Monitor(Options options, EventWriter *events = nullptr);

  /// Steps count from 1. Fails, after recording the step, if the run cannot go on.
  void recordStep(int64_t step, const kernels::StepDecision &decision, double seconds);
  void recordEvaluation(int64_t step, double loss, double tokens, double seconds);

  /// Of the whole run, with those before it resumed.
  int64_t skippedSteps() const { return skipped; }
  /// The steps in a row that count towards `kMaxNonFiniteSteps`.
  int64_t nonFiniteRun() const { return nonFiniteSteps; }

private:
  void append(std::ofstream &stream, const char *name, const std::string &line) const;
  void printProgress(int64_t step, const kernels::StepDecision &decision, double seconds);
  void checkLearning(int64_t step, const kernels::StepDecision &decision);
  void checkFinite(int64_t step, const kernels::StepDecision &decision);
  void checkOutcome() const;

  Options options;
  std::ofstream metrics, evaluations;
  EventWriter *events;

  /// The steps since the last progress line.
  struct {
    double lossSum = 0, tokens = 0, seconds = 0;
  } recent;
  double secondsPerStep = 0;

  int64_t nonFiniteSteps, skipped, nonFiniteLosses = 0, stepsAtChance = 0;
  bool warnedOfZeroNorm = false, warnedOfChance = false;
};

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_TRAIN_MONITOR_H
