// Describes a run's settings, and finds which have changed since a checkpoint.

#include "runtime/train/Settings.h"

#include "runtime/base/Error.h"
#include "runtime/formats/Mesh.h"

namespace zerocc::runtime {
namespace {

using Settings = Manifest::Settings;

constexpr std::string_view kModelConfig = "config.json", kAdapterConfig = "adapter_config.json";
constexpr const char *kTokensSetting = "added_tokens";

/// A config's key that is null says no more than one that is absent.
constexpr const char *kUnset = "null";

/// The keys of a config that may differ between two copies of one model.
constexpr std::string_view kIdleKeys[] = {"_name_or_path",  "base_model_name_or_path",
                                          "dtype",          "inference_mode",
                                          "peft_version",   "use_cache",
                                          "target_modules", "target_parameters",
                                          "torch_dtype",    "transformers_version"};

void add(Settings &settings, const char *name, const auto &value) {
  settings[name] = fmt::format("{}", value);
}

void addConfig(Settings &settings, std::string_view file, std::string_view text) {
  if (text.empty())
    return;
  for (const auto &[key, value] : parsePlanConfig(text, file))
    if (std::ranges::count(kIdleKeys, std::string_view(key)) == 0)
      settings[fmt::format("{}/{}", file, std::string_view(key))] = json::serialize(value);
}

std::string describeRows(const Dataset &rows) {
  return fmt::format("{} rows (hash {:016x})", rows.size(), rows.fingerprint());
}

void addOptimizer(Settings &settings, const kernels::Hyperparameters &hyper) {
  add(settings, "learning_rate", hyper.learningRate);
  if (hyper.muonLearningRate != hyper.learningRate)
    add(settings, "muon_lr", hyper.muonLearningRate);
  if (hyper.boost != 1)
    add(settings, "loraplus_lr_ratio", hyper.boost);
  add(settings, "weight_decay", hyper.weightDecay);
  add(settings, "adam_beta1", hyper.beta1);
  add(settings, "adam_beta2", hyper.beta2);
  add(settings, "adam_epsilon", hyper.epsilon);
  add(settings, "momentum", hyper.momentum);
  add(settings, "dampening", hyper.dampening);
  add(settings, "nesterov", hyper.nesterov);
  add(settings, "max_grad_norm", hyper.maxGradNorm);
  add(settings, "norm_type", hyper.normType);
}

void addSchedule(Settings &settings, const Job &job) {
  const kernels::Schedule &schedule = job.training.hyperparameters.schedule;
  add(settings, "max_steps", schedule.totalSteps);
  add(settings, "warmup_steps", schedule.warmupSteps);

  if (plan::Scheduler own = job.plan.training()->scheduler(); own != plan::Scheduler::Trainer) {
    add(settings, "lr_scheduler_type", EnumNameScheduler(own));
    add(settings, "warmup_type", schedule.logWarmup ? "log" : "linear");
    add(settings, "warmup_min_lr", schedule.warmupMinLr);
    add(settings, "warmup_max_lr", schedule.warmupMaxLr);
    add(settings, "warmup_min_ratio", schedule.warmupMinRatio);
    add(settings, "cos_min_ratio", schedule.minRatio);
    return;
  }

  const std::string &type = job.flags.schedulerType, &arguments = job.flags.schedulerArguments;
  add(settings, "lr_scheduler_type", type.empty() ? "linear" : type);
  // Each key stands alone, so that their order and spacing do not count.
  json::value keys = parseJson(arguments.empty() ? "{}" : arguments, "--lr_scheduler_kwargs");
  for (const auto &[key, value] : keys.as_object())
    if (!value.is_null())
      settings[fmt::format("lr_scheduler_kwargs/{}", std::string_view(key))] =
          value.is_number() ? fmt::format("{}", value.to_number<double>()) : json::serialize(value);
}

void addPrecision(Settings &settings, const Job &job) {
  plan::DType type = job.plan.training()->type();
  add(settings, "dtype", plan::typeName(type));
  if (job.plan.training()->fp8())
    add(settings, "fp8", true);
  if (std::optional<plan::DType> stored = plan::fourBitTypeOf(job.plan))
    add(settings, "quantization", plan::typeName(*stored));
  if (type != plan::DType::F16)
    return;

  const kernels::LossScaling &scaling = job.training.hyperparameters.lossScaling;
  add(settings, "loss_scale", scaling.dynamic ? 0 : job.training.firstState.lossScale);
  add(settings, "loss_scale_window", scaling.window);
  add(settings, "hysteresis", scaling.hysteresis);
  add(settings, "consecutive_hysteresis", scaling.consecutiveHysteresis);
  add(settings, "min_loss_scale", scaling.minScale);
}

void addPreferences(Settings &settings, const Job &job) {
  const plan::Training &training = *job.plan.training();
  const plan::PreferenceNumbers<float> &numbers = job.flags.preferences.numbers;
  add(settings, "stage", plan::stageName(training.objective()));
  if (training.objective() == plan::Objective::Rm)
    return;

  add(settings, "pref_beta", numbers.beta);
  add(settings, "pref_ftx", numbers.ftx);
  if (training.has_reference())
    add(settings, "ref_model",
        fmt::format("weights of hash {:016x}", job.referenceWeights().checksum()));

  if (training.objective() == plan::Objective::Kto) {
    add(settings, "kto_chosen_weight", numbers.chosenWeight);
    add(settings, "kto_rejected_weight", numbers.rejectedWeight);
  } else {
    add(settings, "pref_loss", plan::text(training.pair_loss()));
    add(settings, "dpo_label_smoothing", numbers.smoothing);
    add(settings, "simpo_gamma", numbers.gamma);
  }
}

} // namespace

Settings describeModel(const plan::Plan &plan) {
  Settings settings;
  addConfig(settings, kModelConfig, plan::text(plan.model()->config()));
  addConfig(settings, kAdapterConfig, plan::text(plan.model()->adapter_config()));

  json::array tokens;
  for (const plan::AddedToken *token : plan::items(plan.model()->added_tokens()))
    tokens.emplace_back(plan::text(token->text()));
  if (!tokens.empty())
    add(settings, kTokensSetting, json::serialize(tokens));
  return settings;
}

bool isModelSetting(std::string_view name) {
  return name.starts_with(kModelConfig) || name.starts_with(kAdapterConfig) ||
         name == kTokensSetting;
}

Settings describeData(const Job &job) {
  Settings settings;
  const plan::Training &training = *job.plan.training();
  add(settings, kDataSetting, describeRows(job.data));
  add(settings, "seed", job.flags.seed);
  add(settings, "shuffle", job.flags.shuffle);
  add(settings, "dataloader_drop_last", job.flags.dataFlags.dropLast);
  add(settings, "train_batch_size", plan::globalBatchRows(job.plan));
  add(settings, "cutoff_len", training.row_length());
  return settings;
}

Settings describeSettings(const Job &job) {
  Settings settings = describeModel(job.plan);
  settings.merge(describeData(job));
  addOptimizer(settings, job.training.hyperparameters);
  addSchedule(settings, job);
  addPrecision(settings, job);
  if (plan::learnsPreferences(job.plan.training()->objective()))
    addPreferences(settings, job);
  if (double alpha = job.plan.model()->embedding_noise(); alpha > 0)
    add(settings, "neftune_noise_alpha", alpha);
  if (std::optional<double> coefficient = job.plan.model()->balance_coefficient())
    add(settings, "moe_aux_loss_coef", *coefficient);

  // These say which model the run ends with.
  if (job.flags.checkpoints.endsWithBest && job.evalData) {
    add(settings, "load_best_model_at_end", true);
    add(settings, "eval_data", describeRows(*job.evalData));
  }
  return settings;
}

std::string Change::wording() const {
  auto inWords = [](const std::string &value) { return value == kUnset ? "not set" : value; };
  return fmt::format("'{}' was {} and is now {}", name, inWords(before), inWords(now));
}

std::vector<Change> findChanges(const Manifest &saved, const Settings &now) {
  auto valueIn = [](const Settings &settings, const std::string &name) {
    return settings.contains(name) ? settings.at(name) : kUnset;
  };

  // Version 1 recorded fewer settings, so it says nothing by lacking one.
  Settings named = saved.settings;
  if (saved.version > 1)
    named.insert(now.begin(), now.end());

  std::vector<Change> changes;
  for (const std::string &name : std::views::keys(named))
    if (Change change{name, valueIn(saved.settings, name), valueIn(now, name)};
        change.before != change.now)
      changes.push_back(std::move(change));
  return changes;
}

} // namespace zerocc::runtime
