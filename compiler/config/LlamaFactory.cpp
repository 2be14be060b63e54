// Checks each of LLaMA-Factory's arguments, and rewrites it as zerocc's flags.

#include "compiler/config/LlamaFactory.h"

#include "compiler/config/Field.h"
#include "compiler/config/ForeignFlags.h"
#include "compiler/config/Yaml.h"
#include "runtime/base/File.h"
#include "runtime/base/Paths.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringRef.h"

#include <fmt/format.h>

#include <cmath>

using llvm::StringRef;

namespace zerocc {
namespace {

constexpr const char *kModel = "model_name_or_path";

/// The numbers that may be None in LLaMA-Factory, so that its files may leave them blank.
constexpr std::string_view kOptionalNumbers[] = {
    "early_stopping_steps", "eval_steps",       "lora_alpha",
    "loraplus_lr_ratio",    "max_samples",      "moe_aux_loss_coef",
    "neftune_noise_alpha",  "quantization_bit", "save_total_limit"};

std::optional<double> numberIn(StringRef text) {
  double number = 0;
  return text.getAsDouble(number) ? std::nullopt : std::optional(number);
}

/// Takes the words of Trainer's parser and of YAML.
std::optional<bool> booleanIn(StringRef text) {
  std::string word = text.lower();
  if (llvm::is_contained({"true", "t", "yes", "y", "on", "1"}, word))
    return true;
  if (llvm::is_contained({"false", "f", "no", "n", "off", "0"}, word))
    return false;
  return std::nullopt;
}

bool isOff(StringRef value) {
  return value.empty() || value.equals_insensitive("none") || booleanIn(value) == false ||
         numberIn(value) == 0.0;
}

bool isUsual(const ForeignFlags &flags, StringRef value) {
  if (flags.usual.empty())
    return isOff(value);
  return llvm::is_contained(flags.usual, booleanIn(value) == true ? "true" : value.lower());
}

const ForeignFlags *findForeign(StringRef name) {
  for (const ForeignFlags &flags : foreignFlags())
    for (StringRef known : flags.names)
      if (known.consume_back("*") ? name.starts_with(known) : name == known)
        return &flags;
  return nullptr;
}

class Translator {
public:
  explicit Translator(const OwnFlags &own) : own(own) {
    for (const auto &[name, kind] : own)
      names.emplace_back(name);
    for (const ForeignFlags &flags : foreignFlags())
      for (std::string_view name : flags.names)
        if (!name.ends_with('*') && !own.contains(name))
          names.push_back(name);
  }

  std::vector<std::string> translate(std::span<const std::string> words, bool isExport) {
    auto flagsEnd = std::ranges::find(words, "--");
    readFileAndOverrides(readFlags({words.begin(), flagsEnd}));
    if (isExport)
      followExport();
    else if (has("dataset") || has("eval_dataset") || has("stage"))
      followLlamaFactory();
    requireLossAsMetric();
    followStage();
    requireOneOf("finetuning_type", {"full", "freeze", "lora"});
    rename();
    translateStrategy("logging_strategy", "logging_steps", "1");
    for (const char *name : {"evaluation_strategy", "eval_strategy"})
      translateStrategy(name, "eval_steps", valueOf("logging_steps", "500"));

    for (const auto &[name, argument] : arguments) {
      if (own.contains(name))
        passOn(argument);
      else
        judge(argument);
    }
    if (!problems.empty())
      fail("{}", fmt::join(problems, "\n"));
    result.insert(result.end(), flagsEnd, words.end());
    return result;
  }

private:
  /// Returns the words that are neither flags nor their values.
  std::vector<std::string> readFlags(std::span<const std::string> words) {
    bool namesModel = llvm::any_of(words, [](StringRef word) {
      return word.consume_front("--") && word.starts_with("model");
    });
    std::vector<std::string> others;
    for (size_t index = 0; index < words.size(); ++index) {
      StringRef word = words[index];
      if (!word.consume_front("--")) {
        others.push_back(word.str());
        continue;
      }
      auto [written, attached] = word.split('=');
      std::string name = fullName(written.str());
      auto valueFollows = [&] { return index + 1 < words.size() && takes(name, words[index + 1]); };
      if (word.contains('=')) {
        set(name, attached.str());
      } else if (name.starts_with("no_") && !isKnown(name) && isKnown(name.substr(3))) {
        set(name.substr(3), "false");
      } else if (valueFollows()) {
        set(name, words[++index]);
        // With MODEL out of the question, further words are more of the list.
        while (namesModel && name == "report_to" && valueFollows())
          arguments.at(name).value += "," + words[++index];
      } else if (own.contains(name) && !is(FlagKind::Boolean, name)) {
        problems.push_back(fmt::format("'--{}' has no value; give it one", name));
      } else {
        set(name, "true");
      }
    }
    return others;
  }

  /// Whatever is on the command line overrides the file, MODEL included.
  void readFileAndOverrides(std::vector<std::string> words) {
    auto file = llvm::find_if(words, isJobFile);
    if (file == words.end()) {
      result = std::move(words);
      return;
    }
    std::string path = expandHome(*file);
    std::vector<Argument> saved = parseYamlArguments(MappedFile(path).bytes(), path);
    words.erase(file);
    std::vector<std::string> dropped;
    for (StringRef word : words) {
      auto [name, value] = word.split('=');
      if (!word.contains('=')) {
        result.push_back(word.str());
        dropped.emplace_back(kModel);
      } else if (value.empty() && (own.contains(name.str()) || isNumber(name.str()))) {
        refuseBlank(fmt::format("'{}'", name.str()));
      } else if (isYamlNull(value)) {
        dropped.push_back(name.str());
      } else {
        arguments[name.str()] = {name.str(), value.str(), fmt::format("'{}'", name.str())};
      }
    }
    for (const Argument &argument : saved) {
      if (llvm::is_contained(dropped, argument.name) || has(argument.name))
        continue;
      if (!argument.isBlank)
        arguments.emplace(argument.name, argument);
      else if (isNumber(argument.name) && !llvm::is_contained(kOptionalNumbers, argument.name))
        refuseBlank(argument.place);
    }
  }

  bool is(FlagKind kind, const std::string &name) const {
    return own.contains(name) && own.at(name) == kind;
  }

  bool isNumber(const std::string &name) const {
    return is(FlagKind::Number, name) || name == "warmup_ratio" || name == "ddp_timeout";
  }

  void refuseBlank(const std::string &place) {
    problems.push_back(place + " is empty; give a value, or write null for the default");
  }

  bool takes(const std::string &name, StringRef word) const {
    bool isBoolean = own.contains(name) ? is(FlagKind::Boolean, name) : name.starts_with("do_");
    return isBoolean ? booleanIn(word).has_value() : !word.starts_with("--");
  }

  /// Trainer's parser takes any prefix that only one flag has, as in `--logging_step`.
  std::string fullName(std::string name) const {
    std::ranges::replace(name, '-', '_');
    auto longer = llvm::make_filter_range(
        names, [&](std::string_view known) { return known.starts_with(name); });
    return llvm::hasSingleElement(longer) ? std::string(*longer.begin()) : name;
  }

  bool isKnown(const std::string &name) const { return llvm::is_contained(names, name); }
  bool has(const std::string &name) const { return arguments.contains(name); }
  bool isOn(const std::string &name) const { return !isOff(valueOf(name, "")); }

  std::string valueOf(const std::string &name, const std::string &absent) const {
    return has(name) ? arguments.at(name).value : absent;
  }

  void set(const std::string &name, const std::string &value) {
    arguments[name] = {name, value, fmt::format("'--{}'", name)};
  }

  void setDefault(const std::string &name, const std::string &value) {
    if (!has(name))
      set(name, value);
  }

  void refuse(const Argument &argument, std::string_view remedy) {
    problems.push_back(fmt::format("{} is {}, but {}", argument.place, argument.value, remedy));
  }

  void followExport() {
    if (has("export_dir"))
      setDefault("output", valueOf("export_dir", ""));
    for (const char *name : {"export_quantization_bit", "export_legacy_format"})
      if (isOn(name))
        refuse(arguments.at(name), "a merge keeps the model's types and safetensors; remove it");
    if (isOn("export_hub_model_id"))
      warn("{} has no effect; upload the output with `hf upload`",
           arguments.at("export_hub_model_id").place);
  }

  void requireLossAsMetric() {
    if (!isOn("load_best_model_at_end") && !isOn("early_stopping_steps") &&
        valueOf("save_strategy", "") != "best")
      return;
    requireOneOf("metric_for_best_model", {"loss", "eval_loss"});
    if (isOn("greater_is_better"))
      refuse(arguments.at("greater_is_better"), "the best model has the lowest loss; remove it");
  }

  /// `do_train` is in every job that LLaMA-Factory trains, and zerocc needs none. So it tells whose
  /// defaults the user expects.
  void followLlamaFactory() {
    if (!isOn("do_train")) {
      if (isOn("do_eval") && !has("data"))
        setDefault("do_train", "false");
      if (has("do_train"))
        dropIdleLoraKeys();
      return;
    }
    if (isOn("use_muon"))
      warn("'use_muon' is DeepSpeed's Muon, whose steps at one rate are smaller than "
           "LLaMA-Factory's by about 0.2 * sqrt(the hidden size); raise 'learning_rate' to match");
    if (!has("finetuning_type"))
      warn("'finetuning_type' is absent, so it is lora, as in LLaMA-Factory");
    setDefault("finetuning_type", "lora");
    setDefault("stage", "sft");
    if (valueOf("save_strategy", "steps") == "steps")
      setDefault("save_steps", "500");
    if (!has("evaluation_strategy"))
      setDefault("eval_strategy", "no");
    if (!isOn("overwrite_output_dir"))
      setDefault("resume_from_checkpoint", "latest");
    dropIdleLoraKeys();
  }

  /// A job may keep the keys of stages other than its own.
  void followStage() {
    std::string stage = valueOf("stage", "");
    if (stage == "ppo" || stage == "grpo")
      refuse(arguments.at("stage"), "that is not built, since zerocc generates no text");
    else
      requireOneOf("stage", {"pt", "sft", "dpo", "kto", "rm"});

    if (stage != "dpo" && stage != "kto")
      for (const char *name :
           {"ld_alpha", "pref_bco_weight", "ref_model_adapters", "ref_model_quantization_bit"})
        arguments.erase(name);
  }

  void dropIdleLoraKeys() {
    if (valueOf("finetuning_type", "lora") != "lora")
      std::erase_if(arguments, [&](const auto &entry) {
        const std::string &name = entry.first;
        bool isLoras =
            name.starts_with("lora_") || name == "use_rslora" || name == "additional_target";
        return isLoras && own.contains(name);
      });
  }

  void requireOneOf(const std::string &name, const std::vector<std::string_view> &values) {
    if (has(name) && !llvm::is_contained(values, valueOf(name, "")))
      refuse(arguments.at(name),
             fmt::format("only {} and {} are supported", fmt::join(llvm::drop_end(values), ", "),
                         values.back()));
  }

  void rename() {
    if (has("warmup_ratio") && !valueOf("warmup_steps", "0").empty() && !isOn("warmup_steps")) {
      const Argument &ratio = arguments.at("warmup_ratio");
      if (double value = numberIn(ratio.value).value_or(1); !(value >= 0 && value < 1))
        refuse(ratio, "it must be 0 or more, and below 1");
      set("warmup_steps", ratio.value);
    }
    if (numberIn(valueOf("data_seed", ""))) {
      setDefault("seed", valueOf("data_seed", ""));
      if (numberIn(valueOf("seed", "")) != numberIn(valueOf("data_seed", "")))
        refuse(arguments.at("data_seed"), "'seed' also orders the rows; make the two equal");
    }
    if (has("new_special_tokens"))
      setDefault("add_special_tokens", valueOf("new_special_tokens", ""));
    // Jobs write "never" as any row of zeros.
    if (std::string seconds = valueOf("ddp_timeout", ""); has("ddp_timeout"))
      setDefault("timeout", numberIn(seconds) > 1e9 ? "1e9" : seconds);
    constexpr const char *kSwitches[][3] = {
        {"disable_shuffling", "shuffle", "false"},
        {"disable_gradient_checkpointing", "gradient_checkpointing", "false"},
        {"use_cpu", "target", "cpu"},
        {"no_cuda", "target", "cpu"},
        {"full_determinism", "reproducible", "true"}};
    for (const auto &[theirs, ours, value] : kSwitches)
      if (isOn(theirs))
        setDefault(ours, value);
  }

  void translateStrategy(const std::string &name, const std::string &steps,
                         const std::string &usualSteps) {
    if (!has(name))
      return;
    const Argument &strategy = arguments.at(name);
    double epochs = numberIn(valueOf("num_train_epochs", "3")).value_or(0);
    bool wholeEpochs =
        epochs >= 1 && epochs == std::floor(epochs) && numberIn(valueOf("max_steps", "0")) <= 0.0;
    if (strategy.value == "steps")
      setDefault(steps, usualSteps);
    else if (isOff(strategy.value))
      arguments.erase(steps);
    else if (strategy.value == "epoch" && wholeEpochs)
      // Just below an epoch's share of the run, since the interval is rounded up.
      set(steps, fmt::to_string((1 - 1e-12) / epochs));
    else
      refuse(strategy, "it must be no, steps, or with a whole --num_train_epochs and no "
                       "--max_steps, epoch");
  }

  void passOn(const Argument &argument) {
    std::string flag = "--" + argument.name;
    if (is(FlagKind::Boolean, argument.name)) {
      if (std::optional<bool> value = booleanIn(argument.value))
        result.push_back(fmt::format("{}={}", flag, *value));
      else
        problems.push_back(
            fmt::format("{} is '{}'; make it true or false", argument.place, argument.value));
    } else {
      result.push_back(flag + "=" + argument.value);
    }
  }

  void judge(const Argument &argument) {
    constexpr size_t kMostProblems = 20;
    if (problems.size() >= kMostProblems)
      return;
    const ForeignFlags *flags = findForeign(argument.name);
    if (flags == nullptr)
      problems.push_back(fmt::format("{} is not a known flag; {}", argument.place,
                                     adviceOnUnknown(argument.name, names)));
    else if (flags->use == ForeignFlags::Unheeded && !isUsual(*flags, argument.value))
      warn("{} has no effect; {}", argument.place, flags->meaning);
    else if (flags->use == ForeignFlags::Unsupported && !isUsual(*flags, argument.value))
      refuse(argument, fmt::format("{} is not supported; remove it", flags->meaning));
  }

  const OwnFlags &own;
  std::vector<std::string_view> names;
  std::map<std::string, Argument> arguments;
  std::vector<std::string> result, problems;
};

} // namespace

bool isJobFile(std::string_view text) {
  StringRef word = text;
  return !word.contains('=') &&
         (word.ends_with_insensitive(".yaml") || word.ends_with_insensitive(".yml"));
}

std::vector<std::string> translateTrainWords(std::span<const std::string> words,
                                             const OwnFlags &own) {
  return Translator(own).translate(words, /*isExport=*/false);
}

std::vector<std::string> translateExportWords(std::span<const std::string> words,
                                              const OwnFlags &own) {
  return Translator(own).translate(words, /*isExport=*/true);
}

} // namespace zerocc
