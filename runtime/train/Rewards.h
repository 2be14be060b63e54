// The metrics of preference training.

#ifndef ZEROCC_RUNTIME_TRAIN_REWARDS_H
#define ZEROCC_RUNTIME_TRAIN_REWARDS_H

#include "kernels/Step.h"
#include "runtime/data/Batches.h"
#include "runtime/train/Dashboard.h"

namespace zerocc::runtime {

/// A row that is not filler, with what the model made of it.
struct ScoredAnswer : Answer, kernels::RowScores {};

/// Totals over any number of examples, from which the metrics are means.
class Rewards {
public:
  Rewards() = default;
  /// Of one batch, in its order. `kl` is KTO's estimate for it.
  Rewards(plan::Objective objective, std::span<const ScoredAnswer> answers, double kl);

  Rewards &operator+=(const Rewards &other);

  /// Under LLaMA-Factory's names, after `prefix`; none without preferences. A mean over no answers
  /// is NaN.
  std::vector<Dashboard::Scalar> metrics(std::string_view prefix = "") const;
  /// Whether that is a name of one of them.
  static bool isMetric(std::string_view name);

  /// Those that were scored, or without preferences `count`.
  double tokensOr(double count) const {
    return plan::learnsPreferences(objective) ? tokens : count;
  }

private:
  struct Side {
    double count = 0, reward = 0, logProbability = 0;
  };

  plan::Objective objective = plan::Objective::Unnamed;
  Side chosen, rejected;
  double tokens = 0, orderedPairs = 0, klSum = 0;
};

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_TRAIN_REWARDS_H
