// The flags that are free at each run.

#ifndef ZEROCC_RUNTIME_FLAGS_RUNFLAGS_H
#define ZEROCC_RUNTIME_FLAGS_RUNFLAGS_H

#include "runtime/flags/Conventions.h"
#include "runtime/flags/DataFlags.h"

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace zerocc::runtime {

struct CheckpointFlags {
  std::optional<double> steps; // below 1, a fraction of the run
  std::string strategy, resumeFrom, exportFrom;
  int64_t totalLimit = 0;
  bool onlyModel = false, overwrite = false, ignoreDataSkip = false;
  /// The run ends with the model that had the lowest evaluation loss.
  bool endsWithBest = false;

  bool savesBest() const { return endsWithBest || strategy == "best"; }
};

struct ReportFlags {
  std::string services, loggingDir, runName;
  bool plots = false, hidesBar = false;
};

struct PreferenceFlags {
  plan::PreferenceNumbers<float> numbers{.beta = 0.1F,
                                         .smoothing = 0,
                                         .ftx = 0,
                                         .gamma = 0.5,
                                         .chosenWeight = 1,
                                         .rejectedWeight = 1,
                                         .kl = 0,
                                         .desirableShare = 1};
  /// `--ref_model`.
  std::string reference;
};

/// An optional is empty, and a string is "", when its flag was not given.
struct RunFlags {
  std::string data, evalData;
  DataFlags dataFlags;
  bool shuffle = true;
  uint64_t seed = 42;

  std::string outputDir = "trainer_output";
  int64_t maxSteps = -1; // overrides the epochs when positive
  double epochs = 3;
  double loggingSteps = 1, evalSteps = 0; // below 1, a fraction of the run
  CheckpointFlags checkpoints;
  ReportFlags reports;
  /// Without it, the run only evaluates.
  bool trains = true;
  /// So many evaluations in a row with no new lowest loss end the run.
  std::optional<int64_t> patience;

  std::optional<double> learningRate, warmupSteps, weightDecay, loraPlusRatio;
  std::optional<double> adamBeta1, adamBeta2, adamEpsilon, maxGradNorm;
  std::string schedulerType, schedulerArguments;

  PreferenceFlags preferences;

  std::string modelPath;
  bool trainFromScratch = false;

  std::optional<int> threads;
  double timeoutSeconds = 1800;
  std::string profile;
  std::optional<uint64_t> scramble;
  bool cudaGraphs = true, shareGpus = false;

  /// Only a training binary has these. `given` is from `givenRunFlags`.
  std::vector<std::string> given;
  bool calibrate = false;
  std::string calibrationFile;
};

/// Registers every run flag, `--model_name_or_path` among them. `flags` must outlive parsing.
void addRunFlags(CLI::App &app, RunFlags &flags);

/// Refuses those that contradict the loss that was compiled.
void checkPreferenceFlags(const plan::Training &training, const PreferenceFlags &flags);

/// The run flags that `app` has parsed, as words to hand to a training binary.
std::vector<std::string> givenRunFlags(const CLI::App &app);

/// A training binary's whole command line; none after `--help`.
std::optional<RunFlags> parseRunFlags(int argc, const char *const *argv);

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_FLAGS_RUNFLAGS_H
