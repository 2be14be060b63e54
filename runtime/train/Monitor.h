// Records and judges the progress of a run.

#ifndef ZEROCC_RUNTIME_TRAIN_MONITOR_H
#define ZEROCC_RUNTIME_TRAIN_MONITOR_H

#include "runtime/train/ProgressBar.h"
#include "runtime/train/Rewards.h"

#include <filesystem>
#include <fstream>
#include <memory>
#include <vector>

namespace zerocc::runtime {

/// This many non-finite steps in a row stop a run.
constexpr int64_t kMaxNonFiniteSteps = 50;

struct Evaluation {
  double loss = 0, tokens = 0, seconds = 0;
  Rewards rewards = {};

  /// The loss, and with preferences the accuracy and the margin.
  std::string wording() const;
};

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
    bool showsBar = false;
  };
  using Dashboards = std::vector<std::unique_ptr<Dashboard>>;

  /// It appends to the logs in the folder.
  explicit Monitor(Options options, Dashboards dashboards = {});

  /// Steps count from 1. Fails, after recording the step, if the run cannot go on.
  void recordStep(int64_t step, const kernels::StepDecision &decision, double seconds,
                  const Rewards &rewards = {});
  void recordEvaluation(int64_t step, const Evaluation &evaluation);

  /// Fails if a run that ends after `step` has nothing worth saving.
  void checkOutcome(int64_t step) const;

  /// Makes way for another line on the terminal.
  void hideBar() { bar.clear(); }
  /// Gives each dashboard so many seconds to catch up.
  void finish(double seconds);

  /// Of the whole run, with those before it resumed.
  int64_t skippedSteps() const { return skipped; }
  /// The steps in a row that count towards `kMaxNonFiniteSteps`.
  int64_t nonFiniteRun() const { return nonFiniteSteps; }

private:
  void append(std::ofstream &stream, const char *name, const std::string &line) const;
  void printProgress(int64_t step, const kernels::StepDecision &decision, double seconds,
                     const Rewards &rewards);
  double secondsLeftAfter(int64_t step) const;
  void checkLearning(int64_t step, const kernels::StepDecision &decision);
  void checkFinite(int64_t step, const kernels::StepDecision &decision);

  Options options;
  std::ofstream metrics, evaluations;
  Dashboards dashboards;
  ProgressBar bar;

  /// The steps since the last progress line.
  struct {
    double lossSum = 0, count = 0, seconds = 0;
    Rewards rewards;
  } recent;
  double secondsPerStep = 0;

  int64_t nonFiniteSteps, skipped, nonFiniteLosses = 0, stepsAtChance = 0;
  bool warnedOfZeroNorm = false, warnedOfChance = false;
};

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_TRAIN_MONITOR_H
