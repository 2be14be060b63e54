// Declares the subcommands of `zerocc` and their flags, and parses them.

#include "tools/driver/CommandLine.h"

#include "compiler/config/LlamaFactory.h"
#include "runtime/base/Error.h"
#include "runtime/base/Paths.h"
#include "runtime/formats/Archive.h"
#include "runtime/launch/Processes.h"
#include "tools/driver/CompileOptions.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <fmt/format.h>

namespace zerocc {
namespace {

constexpr const char *kModelFlag = "--model_name_or_path";

constexpr const char *kCompileExamples = R"(Examples:
  zerocc compile ./Llama-3.2-1B --deepspeed ds_config.json --world_size 8 --bf16 -o train
  zerocc compile config.json --target cuda --world_size 64 --bf16 --plan_only -o plan
  zerocc compile llama3_lora_sft.yaml --hardware h100-sxm --world_size 8 --plan_only -o plan)";
constexpr const char *kFitExamples = R"(Examples:
  zerocc fit ./Llama-3.1-8B --hardware h100-sxm --world_size 8 --bf16 --per_device_train_batch_size 1
  zerocc fit llama3_lora_sft.yaml --memory_limit 24GiB --json

It takes the flags of `zerocc compile`, and needs no weights.)";
constexpr const char *kPreviewExamples = R"(Examples:
  zerocc preview ./Qwen2.5-0.5B --data chats.jsonl
  zerocc preview llama3_lora_sft.yaml --rows 20

It takes all that `zerocc train` takes, and needs no weights.)";
constexpr const char *kTrainExamples = R"(Examples:
  zerocc train ./distilgpt2 --data corpus.txt --world_size 2 --cutoff_len 128 --output_dir out
  zerocc train ./Qwen2.5-0.5B --data rows.jsonl --bf16 --finetuning_type lora --lora_rank 16
  zerocc train llama3_lora_sft.yaml learning_rate=2e-4

A YAML file, its name=value overrides and the flags of `llamafactory-cli train` work too.
Binaries are kept in $ZEROCC_CACHE, or else $XDG_CACHE_HOME/zerocc or ~/.cache/zerocc.)";
constexpr const char *kMergeExamples = R"(Examples:
  zerocc merge ./Qwen2.5-0.5B --adapter_name_or_path trainer_output -o merged
  zerocc merge merge_lora/llama3_lora_sft.yaml)";
constexpr const char *kExamples = R"(Examples:
  zerocc compile MODEL --deepspeed ds_config.json --world_size 8 --bf16 -o train
  ./train --data corpus.txt --output_dir out --learning_rate 1e-5
  zerocc train MODEL --data corpus.txt

`zerocc compile --help` and `zerocc train --help` list the flags.)";

CLI::App *addConvert(CLI::App &app, CommandLine &line) {
  CLI::App *command = app.add_subcommand(
      "convert", "Convert pytorch_model.bin or DeepSpeed weights to safetensors");
  command->footer("Examples:\n  zerocc convert ./old-model -o converted\n"
                  "  zerocc convert saves/checkpoint-500 --model_name_or_path ./base -o converted");
  command->add_option("SOURCE", line.model, "A model's folder, file or hub name, or a checkpoint")
      ->required();
  command->add_option(kModelFlag, line.run.modelPath,
                      "Has the config and the tokenizer, if SOURCE lacks them");
  command->add_option("-o,--output", line.output, "The folder to write")->required();
  return command;
}

CLI::App *addCalibrate(CLI::App &app, CommandLine &line) {
  CLI::App *command = app.add_subcommand("calibrate", "Measure this machine, for the planner");
  command->footer("Example:\n  zerocc calibrate --world_size 4 -o machine.json");
  command->add_option("-o,--output", line.output,
                      "A file for --hardware (default: store it as this machine's)");
  command->add_option("--target", line.compile.target, "(default: cuda where a GPU is visible)")
      ->type_name("cpu|cuda");
  command->add_option("--world_size", line.compile.worldSize, "(default: the visible GPUs, or 2)")
      ->check(CLI::Range(1, runtime::kMaxLocalRanks));
  command->add_option("--threads", line.run.threads, "For each CPU rank (default: cores / ranks)")
      ->check(CLI::Range(1, 4096));
  return command;
}

OwnFlags flagsOf(const CLI::App &command) {
  OwnFlags own{{"version", FlagKind::Boolean}};
  for (const CLI::Option *option : command.get_options())
    for (const std::string &name : option->get_lnames())
      own[name] = option->get_expected_max() == 0 ? FlagKind::Boolean
                  : runtime::takesNumber(*option) ? FlagKind::Number
                                                  : FlagKind::Text;
  return own;
}

/// The words of `zerocc compile` or `zerocc fit` with a job file, without the flags that are a
/// run's.
std::vector<std::string> translateForCompiling(std::span<const std::string> given,
                                               const CLI::App &compile, const CLI::App &train,
                                               bool writesBinary) {
  OwnFlags own = flagsOf(compile), all = flagsOf(train);
  all.insert(own.begin(), own.end());

  std::vector<std::string> words(given.begin(), given.end());
  std::ranges::replace(words, std::string("-o"), std::string("--output"));
  words = translateTrainWords(words, all);
  bool isPlanOnly = !writesBinary || std::ranges::count(words, "--plan_only=true") > 0;
  if (!isPlanOnly)
    own.erase("do_train");

  std::vector<std::string> kept, left;
  for (const std::string &word : words) {
    std::string name = word.starts_with("--") ? word.substr(2, word.find('=') - 2) : "";
    if (all.contains(name) && !own.contains(name))
      left.push_back("--" + name);
    else
      kept.push_back(word);
  }

  if (!left.empty() && !isPlanOnly)
    warn("a binary does not keep the job's {}; give those when you run it, or use zerocc train",
         fmt::join(left, ", "));
  return kept;
}

/// The words of `zerocc merge` with a file for `llamafactory-cli export`.
std::vector<std::string> translateForMerging(std::span<const std::string> given,
                                             const CLI::App &merge, const CLI::App &train) {
  OwnFlags own = flagsOf(merge), all = flagsOf(train);
  all.insert(own.begin(), own.end());

  std::vector<std::string> words(given.begin(), given.end());
  std::ranges::replace(words, std::string("-o"), std::string("--output"));
  words = translateExportWords(words, all);
  // The adapter has its own template and settings.
  std::erase_if(words, [&](const std::string &word) {
    return word.starts_with("--") && !own.contains(word.substr(2, word.find('=') - 2));
  });
  return words;
}

/// The words of a job may be LLaMA-Factory's, and are translated first.
bool parse(CLI::App &app, std::vector<std::string> words) {
  const CLI::App &compile = *app.get_subcommand("compile"), &train = *app.get_subcommand("train"),
                 &preview = *app.get_subcommand("preview"), &merge = *app.get_subcommand("merge");
  if (words.size() > 1) {
    std::vector<std::string> rest(words.begin() + 2, words.end());
    if (const CLI::App &fit = *app.get_subcommand("fit");
        fit.check_name(words[1]) && std::ranges::any_of(rest, isJobFile))
      rest = translateForCompiling(rest, fit, train, /*writesBinary=*/false);
    for (const CLI::App *command : {&train, &preview})
      if (command->check_name(words[1]))
        rest = translateTrainWords(rest, flagsOf(*command));
    if (compile.check_name(words[1]) && std::ranges::any_of(rest, isJobFile))
      rest = translateForCompiling(rest, compile, train, /*writesBinary=*/true);
    if (merge.check_name(words[1]) && std::ranges::any_of(rest, isJobFile))
      rest = translateForMerging(rest, merge, train);

    words.resize(2);
    words.insert(words.end(), rest.begin(), rest.end());
  }

  std::vector<const char *> argv(words.size());
  std::ranges::transform(words, argv.begin(), [](const std::string &word) { return word.c_str(); });
  return runtime::parseFlags(app, static_cast<int>(argv.size()), argv.data());
}

} // namespace

std::optional<CommandLine> parseCommandLine(int argc, const char *const *argv) {
  CommandLine line;
  CLI::App app("Compiles a model and a DeepSpeed config into a ZeRO training binary.", "zerocc");
  app.require_subcommand(0, 1)->footer(kExamples);
  auto command = [&](const char *name, const char *help, const char *examples) {
    CLI::App *subcommand = app.add_subcommand(name, help)->footer(examples);
    subcommand->add_option(
        "MODEL", line.model,
        "A Hugging Face folder or hub name, a config.json, or a .pt2 or .mlir file");
    return subcommand;
  };

  CLI::App *compile = command("compile", "Write a training binary", kCompileExamples);
  compile->add_option(kModelFlag, line.run.modelPath, "Another way to give MODEL");
  compile->add_option("-o,--output", line.output, "The binary to write");
  CLI::Option *planOnly = compile->add_flag("--plan_only", line.planOnly,
                                            "Print the plan, or with -o write it for zerocc-dump");
  // A binary can always train.
  compile->add_option("--do_train", line.run.trains, "With false, plan a job that only evaluates")
      ->type_name("BOOL")
      ->needs(planOnly);
  runtime::addStageFlag(*compile, line.run.dataFlags);
  addCompileFlags(*compile, line);

  CLI::App *train = command("train", "Compile, unless cached, and run", kTrainExamples);
  runtime::addRunFlags(*train, line.run);
  addCompileFlags(*train, line);

  CLI::App *fit = command("fit", "Print the longest row that fits", kFitExamples);
  fit->add_option(kModelFlag, line.run.modelPath, "Another way to give MODEL");
  runtime::addStageFlag(*fit, line.run.dataFlags);
  addCompileFlags(*fit, line);

  CLI::App *preview = command("preview", "Show rows as the model sees them", kPreviewExamples);
  addCompileFlags(*preview, line);
  runtime::addRunFlags(*preview, line.run);
  // An option that is hidden has no name in an error.
  bool wantsHelp = std::any_of(
      argv, argv + argc, [](std::string_view word) { return word == "-h" || word == "--help"; });
  for (CLI::App *brief : {fit, preview})
    for (CLI::Option *option : brief->get_options())
      if (wantsHelp && option->nonpositional() && option != brief->get_help_ptr())
        option->group(""); // `zerocc train --help` lists them
  fit->add_flag("--json", line.printsJson, R"(Print {"cutoff_len": N} instead)");
  preview->add_option("--rows", line.previewRows, "How many to show (default 5)")
      ->check(CLI::Range(1, 100'000));
  preview->add_flag("--json", line.printsJson, "Print their input_ids and labels instead");

  CLI::App *merge = command("merge", "Merge a LoRA adapter into its model", kMergeExamples);
  merge->add_option(kModelFlag, line.run.modelPath, "Another way to give MODEL");
  merge->add_option("--adapter_name_or_path", line.compile.lora.adapter, "The adapter's folder");
  merge->add_option("-o,--output", line.output, "The folder to write")->required();

  CLI::App *convert = addConvert(app, line), *calibrate = addCalibrate(app, line);
  CLI::App *doctor =
      app.add_subcommand("doctor", "Say what this machine has and lacks, and train a tiny model")
          ->footer("Example:\n  zerocc doctor");

  if (!parse(app, {argv, argv + argc}))
    return std::nullopt;
  if (app.get_subcommands().empty())
    fail("give a command: compile, train, fit, preview, merge, convert, calibrate or doctor; see "
         "--help");
  if (*convert || *calibrate || *doctor) {
    line.command = *convert     ? CommandLine::Command::Convert
                   : *calibrate ? CommandLine::Command::Calibrate
                                : CommandLine::Command::Doctor;
    return line;
  }
  line.command = *compile   ? CommandLine::Command::Compile
                 : *train   ? CommandLine::Command::Train
                 : *fit     ? CommandLine::Command::Fit
                 : *preview ? CommandLine::Command::Preview
                            : CommandLine::Command::Merge;
  if (*compile && !line.planOnly && compile->count("--output") == 0)
    fail("'--output' is required; name the binary with -o, or give --plan_only to print the plan");
  if (*merge && !line.compile.lora.adapter)
    fail("'--adapter_name_or_path' is required; a model that was trained in full needs no merge, "
         "since its output folder opens as it is");

  // One cached binary serves both pt and sft.
  if (plan::Objective named = line.run.dataFlags.objective;
      !*train || plan::learnsPreferences(named))
    line.compile.options.objective = named;
  line.shapingWords = shapingWords(*app.get_subcommands().front());

  // Beside MODEL, the flag names other weights to start a run from. Alone, it is MODEL.
  if (line.model.empty()) {
    line.model = std::exchange(line.run.modelPath, "");
    train->get_option(kModelFlag)->clear();
  } else if (!*train && !*preview && !line.run.modelPath.empty() &&
             (*compile || *fit || !runtime::isArchive(line.model))) {
    fail("MODEL and '{}' are both given; leave one out", kModelFlag);
  }
  if (line.model.empty())
    fail("no MODEL is given; name a Hugging Face folder, a config.json, or a .pt2 or .mlir file");
  if (const char *const *file = std::find_if(argv, argv + argc, isJobFile); file != argv + argc)
    line.jobFile = expandHome(*file);
  line.runWords = runtime::givenRunFlags(*train);
  return line;
}

} // namespace zerocc
