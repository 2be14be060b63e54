// What a job learns from, which `--stage` names, and what follows from that for its rows.

#ifndef ZEROCC_RUNTIME_FORMATS_OBJECTIVE_H
#define ZEROCC_RUNTIME_FORMATS_OBJECTIVE_H

#include "runtime/formats/Plan_generated.h"

namespace zerocc::plan {

/// As `--stage` has it; empty for `Unnamed`.
std::string_view stageName(Objective objective);
/// Fails on any other name.
Objective objectiveNamed(std::string_view stage);

constexpr bool learnsPreferences(Objective objective) { return objective >= Objective::Dpo; }
constexpr bool learnsPairs(Objective objective) {
  return objective == Objective::Dpo || objective == Objective::Rm;
}

/// The rows that the model runs for each example of a batch.
constexpr int64_t rowsPerExample(Objective objective) { return learnsPairs(objective) ? 2 : 1; }

inline int64_t rowsInMicroBatch(const Training &training) {
  return training.micro_batch() * rowsPerExample(training.objective());
}
/// Those of a micro-batch whose scores the statistics hold.
inline int64_t scoredRows(const Training &training) {
  return learnsPreferences(training.objective()) ? rowsInMicroBatch(training) : 0;
}

/// The head of a reward model.
constexpr const char *kRewardHead = "score.weight";

/// The numbers of a preference loss, which are an input of the step. The host writes them as
/// floats, and the loss's builder sees them as tensors.
template <typename Number>
struct PreferenceNumbers {
  Number beta, smoothing, ftx, gamma, chosenWeight, rejectedWeight;
  /// KTO's, for each step: its estimate of the KL divergence, and the share of its examples that
  /// are desirable, or 1 if none is.
  Number kl, desirableShare;
};

constexpr int64_t kPreferenceNumbers = sizeof(PreferenceNumbers<float>) / sizeof(float);

} // namespace zerocc::plan

#endif // ZEROCC_RUNTIME_FORMATS_OBJECTIVE_H
