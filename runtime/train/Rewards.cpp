// Adds up rows' scores in the order of the batch, which no layout changes.

#include "runtime/train/Rewards.h"

#include <fmt/core.h>

#include <cmath>

namespace zerocc::runtime {

Rewards::Rewards(plan::Objective objective, std::span<const ScoredAnswer> answers, double kl)
    : objective(objective), klSum(kl * static_cast<double>(answers.size())) {
  for (const ScoredAnswer &answer : answers) {
    Side &side = answer.sign > 0 ? chosen : rejected;
    side.count += 1;
    side.reward += answer.reward;
    side.logProbability += answer.logProbability;
    tokens += static_cast<double>(answer.tokens);
  }

  for (size_t at = 0; plan::learnsPairs(objective) && at + 1 < answers.size(); at += 2)
    orderedPairs += answers[at].reward > answers[at + 1].reward ? 1 : 0;
}

Rewards &Rewards::operator+=(const Rewards &other) {
  auto add = [](Side &total, const Side &more) {
    total.count += more.count;
    total.reward += more.reward;
    total.logProbability += more.logProbability;
  };
  add(chosen, other.chosen);
  add(rejected, other.rejected);

  objective = other.objective;
  tokens += other.tokens;
  orderedPairs += other.orderedPairs;
  klSum += other.klSum;
  return *this;
}

std::vector<Dashboard::Scalar> Rewards::metrics(std::string_view prefix) const {
  std::vector<Dashboard::Scalar> found;
  if (!plan::learnsPreferences(objective))
    return found;

  auto mean = [](double total, double count) { return count > 0 ? total / count : NAN; };
  auto add = [&](std::string_view name, double value) {
    found.push_back({fmt::format("{}{}", prefix, name), value});
  };

  double ofChosen = mean(chosen.reward, chosen.count);
  double ofRejected = mean(rejected.reward, rejected.count);
  add("rewards/chosen", ofChosen);
  add("rewards/rejected", ofRejected);
  add("rewards/margins", ofChosen - ofRejected);

  if (plan::learnsPairs(objective))
    add("rewards/accuracies", mean(orderedPairs, chosen.count));
  else
    add("kl", mean(klSum, chosen.count + rejected.count));

  if (objective != plan::Objective::Rm) {
    add("logps/chosen", mean(chosen.logProbability, chosen.count));
    add("logps/rejected", mean(rejected.logProbability, rejected.count));
  }
  return found;
}

bool Rewards::isMetric(std::string_view name) {
  return name.starts_with("rewards/") || name.starts_with("logps/") || name == "kl";
}

} // namespace zerocc::runtime
