// Resolves the optimizer, the schedule and loss scaling from the flags and the config.

#include "runtime/flags/Hyperparameters.h"

#include "runtime/base/Error.h"
#include "runtime/base/Json.h"

#include <fmt/format.h>

#include <cmath>
#include <map>

namespace zerocc::runtime {
namespace {

using kernels::DecayShape;
using kernels::Schedule;
using kernels::ScheduleKind;

/// The values in [least, below).
struct Range {
  double least, below;
  std::string_view wording;
};
constexpr Range kNotNegative{0, 3e38, "0 or more, and finite"};
constexpr Range kBelowOne{0, 1, "0 or more, and below 1"};
constexpr Range kRatio{0, 1 + 1e-12, "from 0 to 1"};
constexpr Range kSteps{0, 1e15, "a count of steps"};
constexpr Range kPositiveCount{1, 2e9, "from 1 to 2e9"};
constexpr Range kFloatExponent{0, 128, "from 0 to 127"};

double checked(double value, Range range, std::string_view place) {
  if (!(value >= range.least && value < range.below))
    fail("'{}' is {}; make it {}", place, value, range.wording);
  return value;
}

struct Flag {
  std::string_view name;
  std::optional<double> value;
};

/// The config's settings, each weighed against its flag.
class Settings {
public:
  explicit Settings(const plan::Training &training) {
    for (const plan::Setting *setting : plan::items(training.settings()))
      byName[plan::text(setting->name())] = setting;
  }

  double get(std::string_view name, Range range, double absent, Flag flag = {}) const {
    auto found = byName.find(name);
    if (flag.value)
      checked(*flag.value, range, flag.name);
    if (found == byName.end())
      return flag.value.value_or(absent);
    const plan::Setting &setting = *found->second;
    std::string_view key = plan::text(setting.key());
    double value = checked(setting.value(), range, key);
    if (setting.binding() == plan::Binding::Default)
      return flag.value.value_or(value);
    if (flag.value && std::abs(*flag.value - value) > 1e-12 * value)
      fail("the DeepSpeed config sets '{}' to {}, but {} is {}; drop the flag, or set the key to "
           "\"auto\" and compile again",
           key, value, flag.name, *flag.value);
    return value;
  }

  /// A group's own rate may differ from --learning_rate, which speaks for the other group.
  double groupRate(std::string_view name, double absent, Flag flag) const {
    auto found = byName.find(name);
    bool yields = found != byName.end() && found->second->binding() == plan::Binding::Default;
    return get(name, kNotNegative, absent, yields ? flag : Flag{});
  }

  bool isOn(std::string_view name, bool absent) const { return get(name, kRatio, absent) != 0; }

private:
  std::map<std::string_view, const plan::Setting *> byName;
};

/// The keys of --lr_scheduler_kwargs, each of which must be used.
class ScheduleArguments {
public:
  explicit ScheduleArguments(const std::string &text) {
    json::value value = parseJson(text.empty() ? "{}" : text, kFlag);
    if (!value.is_object())
      fail("'{}' must be a JSON object, such as {{\"min_lr_rate\": 0.1}}", kFlag);
    unused = value.get_object();
  }

  std::optional<double> number(std::string_view key, Range range) {
    json::value value = take(key);
    if (value.is_null())
      return std::nullopt;
    if (!value.is_number())
      fail("{}: '{}' must be a number", kFlag, key);
    return checked(value.to_number<double>(), range, key);
  }

  /// The index of the key's value among `names`; the first is the default.
  size_t choice(std::string_view key, const std::vector<std::string_view> &names) {
    json::value value = take(key);
    for (size_t index = 0; index < names.size(); ++index)
      if (value.is_null() || value == json::value(names[index]))
        return index;
    fail("{}: '{}' is {}; choose from {}", kFlag, key, json::serialize(value),
         fmt::join(names, ", "));
  }

  void refuseUnused(std::string_view schedule) const {
    if (!unused.empty())
      fail("{}: the {} schedule takes no '{}'; drop it", kFlag, schedule,
           std::string_view(unused.begin()->key()));
  }

private:
  static constexpr std::string_view kFlag = "--lr_scheduler_kwargs";

  json::value take(std::string_view key) {
    json::value value = std::move(unused[key]);
    unused.erase(key);
    return value;
  }

  json::object unused;
};

void readMinimumRate(Schedule &schedule, ScheduleArguments &arguments, double learningRate) {
  std::optional<double> rate = arguments.number("min_lr", kNotNegative);
  std::optional<double> ratio = arguments.number("min_lr_rate", kRatio);
  if (rate.has_value() == ratio.has_value())
    fail("cosine_with_min_lr needs exactly one of 'min_lr' and 'min_lr_rate'; give it in "
         "--lr_scheduler_kwargs");
  if (rate > learningRate)
    fail("'min_lr' is {}, above the learning rate of {}; lower it", *rate, learningRate);
  schedule.minRatio = ratio ? *ratio : *rate > 0 ? *rate / learningRate : 0;
}

void readStableDecay(Schedule &schedule, ScheduleArguments &arguments, bool lengthKnown) {
  std::optional<double> decay = arguments.number("num_decay_steps", kSteps);
  if (!decay)
    fail("warmup_stable_decay needs 'num_decay_steps'; give it in --lr_scheduler_kwargs");
  schedule.decaySteps = *decay;
  schedule.stableSteps = arguments.number("num_stable_steps", kSteps)
                             .value_or(schedule.totalSteps - schedule.warmupSteps - *decay);
  if (lengthKnown && schedule.stableSteps < 0)
    fail("'num_decay_steps' ({}) and the warm-up ({}) are longer than the run's {} steps; shorten "
         "them",
         schedule.decaySteps, schedule.warmupSteps, schedule.totalSteps);
  schedule.minRatio = arguments.number("min_lr_ratio", kRatio).value_or(0);
  constexpr DecayShape kShapes[] = {DecayShape::Cosine, DecayShape::Linear,
                                    DecayShape::OneMinusSqrt};
  schedule.decayShape = kShapes[arguments.choice("decay_type", {"cosine", "linear", "1-sqrt"})];
  arguments.choice("warmup_type", {"linear"});
}

void readTrainerSchedule(Schedule &schedule, const RunFlags &flags, double learningRate,
                         bool lengthKnown) {
  const std::map<std::string_view, ScheduleKind> kinds{
      {"constant", ScheduleKind::Constant},
      {"constant_with_warmup", ScheduleKind::ConstantWithWarmup},
      {"linear", ScheduleKind::Linear},
      {"cosine", ScheduleKind::Cosine},
      {"cosine_with_min_lr", ScheduleKind::CosineWithMinLr},
      {"warmup_stable_decay", ScheduleKind::WarmupStableDecay}};
  std::string name = flags.schedulerType.empty() ? "linear" : flags.schedulerType;
  if (!kinds.contains(name))
    fail("'--lr_scheduler_type' is '{}', which is not supported; choose from {}", name,
         fmt::join(std::views::keys(kinds), ", "));
  schedule.kind = kinds.at(name);

  ScheduleArguments arguments(flags.schedulerArguments);
  bool withMinimum = schedule.kind == ScheduleKind::CosineWithMinLr;
  bool stableDecay = schedule.kind == ScheduleKind::WarmupStableDecay;
  if (schedule.kind == ScheduleKind::Cosine || withMinimum || stableDecay)
    schedule.cycles = arguments.number("num_cycles", kNotNegative).value_or(schedule.cycles);
  if (withMinimum)
    readMinimumRate(schedule, arguments, learningRate);
  if (stableDecay)
    readStableDecay(schedule, arguments, lengthKnown);
  arguments.refuseUnused(name);
}

void readDeepSpeedSchedule(Schedule &schedule, plan::Scheduler scheduler, const Settings &settings,
                           double learningRate, Flag rateFlag) {
  schedule.kind = scheduler == plan::Scheduler::WarmupLR        ? ScheduleKind::WarmupLR
                  : scheduler == plan::Scheduler::WarmupDecayLR ? ScheduleKind::WarmupDecayLR
                                                                : ScheduleKind::WarmupCosineLR;
  schedule.warmupSteps = std::max<int64_t>(schedule.warmupSteps, 2);
  schedule.logWarmup = settings.isOn("warmup_log", true);
  schedule.warmupMinLr = settings.get("warmup_min_lr", kNotNegative, 0);
  schedule.warmupMaxLr = settings.get("warmup_max_lr", kNotNegative, learningRate, rateFlag);
  schedule.warmupMinRatio = settings.get("warmup_min_ratio", kRatio, 0);
  schedule.minRatio = settings.get("cos_min_ratio", kRatio, 1e-4);
}

/// The flag in whole steps; none if it is a fraction of a run whose length is unknown.
Flag warmupFlag(const RunFlags &flags, std::optional<int64_t> steps) {
  Flag flag{"--warmup_steps", std::nullopt};
  if (!flags.warmupSteps)
    return flag;
  double given = checked(*flags.warmupSteps, kSteps, flag.name);
  if (given == 0 || given >= 1)
    flag.value = std::floor(given);
  else if (steps)
    flag.value = std::ceil(given * static_cast<double>(*steps));
  return flag;
}

void readLossScaling(ResolvedTraining &resolved, const Settings &settings) {
  kernels::LossScaling &scaling = resolved.hyperparameters.lossScaling;
  double fixedScale = settings.get("loss_scale", kNotNegative, 0);
  scaling.dynamic = fixedScale == 0;
  scaling.window = settings.get("loss_scale_window", kPositiveCount, scaling.window);
  // DeepSpeed treats a hysteresis of 0 as it does 1.
  constexpr Range kCount{0, kPositiveCount.below, "from 0 to 2e9"};
  scaling.hysteresis = std::max(settings.get("hysteresis", kCount, scaling.hysteresis), 1.0);
  scaling.consecutiveHysteresis = settings.isOn("consecutive_hysteresis", false);
  scaling.minScale = settings.get("min_loss_scale", kNotNegative, scaling.minScale);
  resolved.firstState.hysteresis = scaling.hysteresis;
  resolved.firstState.lossScale =
      scaling.dynamic ? std::exp2(settings.get("initial_scale_power", kFloatExponent, 16))
                      : fixedScale;
}

} // namespace

ResolvedTraining resolveTraining(const plan::Training &training, const RunFlags &flags,
                                 std::optional<int64_t> steps) {
  Settings settings(training);
  ResolvedTraining resolved;
  kernels::Hyperparameters &h = resolved.hyperparameters;

  Flag rateFlag{"--learning_rate", flags.learningRate};
  double rate = settings.get("learning_rate", kNotNegative, 5e-5, rateFlag);
  h.learningRate = settings.groupRate("adam_lr", rate, rateFlag);
  h.muonLearningRate = settings.groupRate("muon_lr", rate, rateFlag);
  h.boost = checked(flags.loraPlusRatio.value_or(1), kNotNegative, "--loraplus_lr_ratio");
  h.beta1 = settings.get("adam_beta1", kBelowOne, 0.9, {"--adam_beta1", flags.adamBeta1});
  h.beta2 = settings.get("adam_beta2", kBelowOne, 0.999, {"--adam_beta2", flags.adamBeta2});
  h.epsilon =
      settings.get("adam_epsilon", kNotNegative, 1e-8, {"--adam_epsilon", flags.adamEpsilon});
  h.weightDecay =
      settings.get("weight_decay", kNotNegative, 0, {"--weight_decay", flags.weightDecay});
  h.momentum = settings.get("momentum", kRatio, 0);
  h.dampening = settings.get("dampening", kRatio, 0);
  h.nesterov = settings.isOn("nesterov", false);
  h.maxGradNorm =
      settings.get("max_grad_norm", kNotNegative, 1, {"--max_grad_norm", flags.maxGradNorm});
  h.normType = training.norm_type();

  h.schedule.totalSteps = settings.get("total_steps", kSteps, steps.value_or(0));
  h.schedule.warmupSteps = settings.get("warmup_steps", kSteps, 0, warmupFlag(flags, steps));
  if (training.scheduler() == plan::Scheduler::Trainer) {
    readTrainerSchedule(h.schedule, flags, rate, steps.has_value());
  } else {
    readDeepSpeedSchedule(h.schedule, training.scheduler(), settings, rate, rateFlag);
    if (steps && !(flags.schedulerType.empty() && flags.schedulerArguments.empty()))
      warn("the DeepSpeed config's 'scheduler' ({}) replaces --lr_scheduler_type and its arguments",
           EnumNameScheduler(training.scheduler()));
  }

  if (training.type() == plan::DType::F16)
    readLossScaling(resolved, settings);
  return resolved;
}

} // namespace zerocc::runtime
