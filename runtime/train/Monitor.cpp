// Logs steps and evaluations, prints progress, and detects divergence and a stuck loss.

#include "runtime/train/Monitor.h"

#include "runtime/base/Error.h"
#include "runtime/base/Format.h"
#include "runtime/train/OutputFolder.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <utility>

namespace zerocc::runtime {
namespace {

/// A loss this close to ln(vocabulary), from the start or for this many steps, is sitting there.
constexpr double kChanceMargin = 2e-3;
constexpr int64_t kChanceSteps = 5;

/// A run that ends with this many non-finite steps has diverged. One or two may be bad rows.
constexpr int64_t kDivergedSteps = 3;

/// The shortest text that reads back as the same double.
std::string jsonNumber(double value) {
  return std::isfinite(value) ? fmt::format("{}", value) : "null";
}

std::string jsonMembers(const std::vector<Dashboard::Scalar> &metrics) {
  std::string text;
  for (const auto &[name, value] : metrics)
    text += fmt::format(R"(, "{}": {})", name, jsonNumber(value));
  return text;
}

/// The few metrics that a progress line has room for.
std::string describeRewards(const Rewards &rewards) {
  const std::map<std::string, std::string_view> words{
      {"rewards/margins", "margin"}, {"rewards/accuracies", "accuracy"}, {"kl", "kl"}};

  std::string text;
  for (const auto &[name, value] : rewards.metrics())
    if (words.contains(name) && !std::isnan(value))
      text += fmt::format("  {} {:.3f}", words.at(name), value);
  return text;
}

} // namespace

std::string Evaluation::wording() const {
  return fmt::format("eval loss {:.4f} over {:.0f} tokens{}", loss, tokens,
                     describeRewards(rewards));
}

Monitor::Monitor(Options given, Dashboards dashboards)
    : options(std::move(given)), metrics(options.outputFolder / kMetricsName, std::ios::app),
      dashboards(std::move(dashboards)), bar(options.steps, options.showsBar),
      nonFiniteSteps(options.nonFiniteSteps), skipped(options.stepsDone - options.updatesDone) {}

void Monitor::append(std::ofstream &stream, const char *name, const std::string &line) const {
  if (!stream.is_open())
    stream.open(options.outputFolder / name, std::ios::app);
  if (!(stream << line << '\n' << std::flush))
    fail("{}: cannot write it: {}; check the folder and its free space",
         (options.outputFolder / name).string(), std::strerror(errno));
}

void Monitor::recordStep(int64_t step, const kernels::StepDecision &decision, double seconds,
                         const Rewards &rewards) {
  std::string routing;
  if (decision.mostExpertLoad > 0)
    routing = fmt::format(R"(, "aux_loss": {}, "expert_load_max": {})",
                          jsonNumber(decision.balanceLoss), decision.mostExpertLoad);

  append(metrics, kMetricsName,
         fmt::format(R"({{"step": {}, "loss": {}, "grad_norm": {}, "learning_rate": {}, )"
                     R"("loss_scale": {}, "skipped": {}, "tokens": {:.0f}, "seconds": {}{}{}}})",
                     step, jsonNumber(decision.loss), jsonNumber(decision.gradNorm),
                     jsonNumber(decision.learningRate), jsonNumber(decision.lossScale),
                     decision.skipped, rewards.tokensOr(decision.count), seconds, routing,
                     jsonMembers(rewards.metrics())));
  printProgress(step, decision, seconds, rewards);
  if (decision.count == 0) {
    warn("step {}: no row has a target, so nothing was updated; check the rows' 'labels', and "
         "that --cutoff_len does not cut them off",
         step);
  } else {
    checkFinite(step, decision);
    checkLearning(step, decision);
  }
  skipped += decision.skipped;

  if (step < options.steps) {
    bar.draw(step, secondsLeftAfter(step));
  } else if (step == options.steps) {
    bar.clear();
    checkOutcome(step);
  }
}

double Monitor::secondsLeftAfter(int64_t step) const {
  return secondsPerStep * static_cast<double>(options.steps - step);
}

void Monitor::finish(double seconds) {
  bar.clear();
  for (const std::unique_ptr<Dashboard> &dashboard : dashboards)
    dashboard->finish(seconds);
}

void Monitor::checkOutcome(int64_t step) const {
  if (skipped == step)
    fail("every step was skipped ({0} of {0}), so nothing was learnt and no model is saved; see "
         "'grad_norm', 'loss_scale' and 'tokens' in {1}",
         skipped, (options.outputFolder / kMetricsName).string());
  // A falling loss scale excuses a gradient that is not finite, but not such a loss.
  if (int64_t last = std::max(nonFiniteSteps, nonFiniteLosses); last >= kDivergedSteps)
    fail("the loss or the gradients have not been finite for the last {} steps, so no model is "
         "saved; lower the learning rate, or under fp16 train with --bf16",
         last);
  if (skipped > 0)
    warn("{} of {} steps were skipped, for a gradient that was not finite or for want of a target; "
         "see 'skipped' in {}",
         skipped, step, (options.outputFolder / kMetricsName).string());
}

void Monitor::recordEvaluation(int64_t step, const Evaluation &evaluation) {
  const auto &[loss, tokens, seconds, rewards] = evaluation;
  append(evaluations, kEvaluationsName,
         fmt::format(R"({{"step": {}, "eval_loss": {}, "tokens": {:.0f}, "seconds": {}{}}})", step,
                     jsonNumber(loss), tokens, seconds, jsonMembers(rewards.metrics("eval_"))));

  std::vector<Dashboard::Scalar> scalars = rewards.metrics("eval/");
  scalars.push_back({"eval/loss", loss});
  for (const std::unique_ptr<Dashboard> &dashboard : dashboards)
    dashboard->write(step, scalars);

  bar.clear();
  fmt::print("step {}/{}  {}\n", step, options.steps, evaluation.wording());
  std::fflush(stdout);
}

void Monitor::printProgress(int64_t step, const kernels::StepDecision &decision, double seconds,
                            const Rewards &rewards) {
  recent.lossSum += decision.loss * decision.count;
  recent.count += decision.count;
  recent.rewards += rewards;
  recent.seconds += seconds;
  // A moving mean, which soon forgets a slow first step.
  secondsPerStep += (seconds - secondsPerStep) /
                    static_cast<double>(std::clamp<int64_t>(step - options.stepsDone - 1, 1, 20));
  if (options.loggingSteps == 0 || (step % options.loggingSteps != 0 && step != options.steps))
    return;
  double loss = recent.lossSum / std::max(recent.count, 1.0),
         rate = recent.rewards.tokensOr(recent.count) / recent.seconds;
  std::vector<Dashboard::Scalar> scalars{{"train/loss", loss},
                                         {"train/grad_norm", decision.gradNorm},
                                         {"train/learning_rate", decision.learningRate},
                                         {"train/loss_scale", decision.lossScale},
                                         {"train/tokens_per_second", rate}};
  if (decision.mostExpertLoad > 0)
    scalars.insert(scalars.end(), {{"train/aux_loss", decision.balanceLoss},
                                   {"train/expert_load_max", decision.mostExpertLoad}});
  std::ranges::move(recent.rewards.metrics("train/"), std::back_inserter(scalars));
  for (const std::unique_ptr<Dashboard> &dashboard : dashboards)
    dashboard->write(step, scalars);

  bar.clear();
  fmt::print("step {}/{}  loss {:.4f}{}  grad norm {:.4g}  lr {:.3g}  {:.0f} tokens/s  "
             "{} left{}\n",
             step, options.steps, loss, describeRewards(recent.rewards), decision.gradNorm,
             decision.learningRate, rate, formatClock(secondsLeftAfter(step)),
             decision.skipped ? "  (skipped)" : "");
  std::fflush(stdout);
  recent = {};
}

void Monitor::checkFinite(int64_t step, const kernels::StepDecision &decision) {
  if (decision.overflowAtMinScale)
    fail("step {}: the gradients overflow float16 even at the lowest loss scale, {} "
         "('min_loss_scale'); train with --bf16 or in float32, or lower the learning rate",
         step, decision.lossScale);
  nonFiniteLosses = std::isfinite(decision.loss) ? 0 : nonFiniteLosses + 1;
  bool scaleIsFalling =
      options.lossScaling.dynamic && decision.lossScale > options.lossScaling.minScale;
  nonFiniteSteps = decision.skipped ? nonFiniteSteps + !scaleIsFalling : 0;
  if (nonFiniteSteps >= kMaxNonFiniteSteps)
    fail("step {}: the gradients have not been finite for {} steps in a row; lower the learning "
         "rate or a fixed 'loss_scale', and check the weights for NaN",
         step, nonFiniteSteps);
}

void Monitor::checkLearning(int64_t step, const kernels::StepDecision &decision) {
  if (decision.gradNorm == 0 && !std::exchange(warnedOfZeroNorm, true))
    warn("step {}: the gradient norm is exactly 0, so the model is not learning; check the "
         "weights and the labels, and under fp16 the loss scale",
         step);
  if (options.pretrainedVocabulary <= 1)
    return;
  double chance = std::log(static_cast<double>(options.pretrainedVocabulary));
  stepsAtChance = std::abs(decision.loss - chance) < kChanceMargin ? stepsAtChance + 1 : 0;
  if (stepsAtChance == std::min(step, kChanceSteps) && !std::exchange(warnedOfChance, true))
    warn("step {}: the loss is {:.4f}, which is ln({}): the pretrained model guesses evenly over "
         "its vocabulary; check that the weights are the right ones",
         step, decision.loss, options.pretrainedVocabulary);
}

} // namespace zerocc::runtime
