// Declares and parses the run flags, with the conventions that all tools share.

#include "runtime/flags/RunFlags.h"

#include "runtime/base/Error.h"
#include "runtime/base/Paths.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include <cmath>
#include <strings.h>

namespace zerocc::runtime {
namespace {

constexpr const char *kGroup = "Free at each run";
/// The run flags that `--help` leaves out, and that are therefore in no group.
constexpr const char *kScramble = "--scramble", *kShareGpus = "--share_gpus";

/// The flags and arguments, of any of zerocc's tools, whose values may be paths.
constexpr std::string_view kPathFlags[] = {"MODEL",
                                           "SOURCE",
                                           "adapter_name_or_path",
                                           "calibrate",
                                           "data",
                                           "dataset_dir",
                                           "deepspeed",
                                           "eval_data",
                                           "export_checkpoint",
                                           "file",
                                           "hardware",
                                           "html",
                                           "logging_dir",
                                           "model_name_or_path",
                                           "output",
                                           "output_dir",
                                           "profile",
                                           "resume_from_checkpoint",
                                           "template",
                                           "tokenized_path",
                                           "trace"};

/// The flags, besides numbers, that would choose another run if an empty value meant the default.
constexpr std::string_view kNeverEmptyFlags[] = {"adapter_name_or_path",
                                                 "cpu",
                                                 "data",
                                                 "dataset",
                                                 "dataset_dir",
                                                 "deepspeed",
                                                 "eval_data",
                                                 "eval_dataset",
                                                 "export_checkpoint",
                                                 "attention_kernel",
                                                 "finetuning_type",
                                                 "hardware",
                                                 "html",
                                                 "inter_node_bandwidth",
                                                 "logging_dir",
                                                 "lora_target",
                                                 "lr_scheduler_kwargs",
                                                 "lr_scheduler_type",
                                                 "memory_limit",
                                                 "model_name_or_path",
                                                 "output",
                                                 "output_dir",
                                                 "profile",
                                                 "resume_from_checkpoint",
                                                 "row_lengths",
                                                 "target",
                                                 "template",
                                                 "tokenized_path",
                                                 "trace",
                                                 "trainable_token_indices"};

bool isRunFlag(const CLI::Option &option) {
  return option.get_group() == kGroup || option.check_name(kScramble) ||
         option.check_name(kShareGpus);
}

bool isBooleanWord(const char *word) {
  return strcasecmp(word, "true") == 0 || strcasecmp(word, "false") == 0;
}

/// Unlike CLI::Range, it refuses NaN.
CLI::Validator between(double least, double most) {
  return {[=](const std::string &word) {
            double value = 0;
            return CLI::detail::lexical_cast(word, value) && value >= least && value <= most
                       ? std::string()
                       : fmt::format("'{}' is not a number from {} to {}", word, least, most);
          },
          ""};
}

/// CLI11 would read 010 as octal, and refuse 1e3 and 1_000.
std::string inPlainDigits(const std::string &word) {
  std::string digits = word;
  std::erase(digits, '_');
  double value = 0;
  bool isWhole = CLI::detail::lexical_cast(digits, value) && value == std::floor(value);
  return isWhole && std::abs(value) < 0x1p53 ? fmt::format("{:.0f}", value) : word;
}

/// CLI11 would read an empty word, as an unset shell variable leaves, as 0 or as no flag at all.
std::string refuseEmpty(const std::string &word) {
  return word.empty() ? "its value is empty; give one, or leave the flag out" : "";
}

/// Without what CLI11 adds to describe its checks.
std::string typeOf(const CLI::Option &option) {
  std::string name = option.get_type_name();
  return name.substr(0, name.find(':'));
}

bool takesWholeNumber(const CLI::Option &option) {
  std::string type = typeOf(option);
  return type == "N" || type == "INT" || type == "UINT";
}

void applyConventions(CLI::Option &option) {
  if (std::ranges::count(kPathFlags, option.get_single_name()) > 0)
    option.transform([](const std::string &word) { return expandHome(word); });
  if (takesWholeNumber(option))
    option.transform(inPlainDigits);
  if (takesNumber(option) || std::ranges::count(kNeverEmptyFlags, option.get_single_name()) > 0)
    option.check(refuseEmpty);
}

/// Rewrites the arguments so that CLI11 reads them as `parseFlags` promises.
std::vector<std::string> plainWords(int argc, const char *const *argv) {
  std::vector<std::string> words;
  for (int index = 1; index < argc; ++index) {
    std::string &word = words.emplace_back(argv[index]);
    if (!word.starts_with("--") || word == "--")
      continue;
    auto nameEnd = std::ranges::find(word, '=');
    std::replace(word.begin() + 2, nameEnd, '-', '_');

    if (nameEnd == word.end()) {
      if (index + 1 < argc && isBooleanWord(argv[index + 1]))
        word += fmt::format("={}", argv[++index]);
    } else if (nameEnd + 1 == word.end()) {
      // After `--name=`, CLI11 would take the next word as the value.
      word.pop_back();
      words.emplace_back();
    }
  }
  return words;
}

} // namespace

bool takesNumber(const CLI::Option &option) {
  std::string type = typeOf(option);
  return takesWholeNumber(option) || type == "FLOAT" || type == "X" || type == "P";
}

void addRunFlags(CLI::App &app, RunFlags &flags) {
  constexpr double kMostSteps = 1e12;
  auto option = [&](const char *name, auto &value, const char *help) {
    return app.add_option(name, value, help)->group(kGroup)->take_last();
  };
  auto boolean = [&](const char *name, bool &value, const char *help) {
    return app.add_flag(name, value, help)->group(kGroup)->take_last();
  };

  option("--data", flags.data, "Training data: .txt, .json, .jsonl, .parquet or a token file");
  option("--eval_data", flags.evalData, "Data to evaluate on, in the same forms");
  addDataFlags(app, flags.dataFlags, kGroup);
  boolean("--shuffle", flags.shuffle, "Shuffle the rows in each epoch (default true)");
  option("--seed", flags.seed, "Seeds shuffling, dropout and random weights (default 42)");

  option("--output_dir", flags.outputDir, "Gets the model and metrics (default trainer_output)");
  option("--max_steps", flags.maxSteps, "Steps to train for; overrides the epochs")
      ->check(between(-1, kMostSteps));
  option("--num_train_epochs", flags.epochs, "Passes over the data (default 3)")
      ->check(between(0, 1e6));
  option("--logging_steps", flags.loggingSteps, "Steps between progress lines (default 1)")
      ->check(between(0, kMostSteps));
  option("--eval_steps", flags.evalSteps, "Steps between evaluations (default: only at the end)")
      ->check(between(0, kMostSteps));

  option("--report_to", flags.reportTo, "tensorboard, or none (default)");
  option("--logging_dir", flags.loggingDir, "Gets TensorBoard's events (default OUTPUT_DIR/runs)");

  CheckpointFlags &checkpoints = flags.checkpoints;
  option("--save_steps", checkpoints.steps, "Steps between checkpoints (default 500)")
      ->check(between(0, kMostSteps));
  option("--save_strategy", checkpoints.strategy, "When to save checkpoints (default steps)")
      ->transform(CLI::IsMember({"no", "steps", "epoch"}, CLI::ignore_case));
  option("--save_total_limit", checkpoints.totalLimit, "Checkpoints to keep (default: all)");
  boolean("--save_only_model", checkpoints.onlyModel, "Save models, which cannot be resumed");
  option("--resume_from_checkpoint", checkpoints.resumeFrom,
         "A checkpoint-STEP folder, or latest: the newest in --output_dir, if there is one");
  boolean("--ignore_data_skip", checkpoints.ignoreDataSkip,
          "If the data has changed, resume from the first row of the epoch");
  boolean("--overwrite_output_dir", checkpoints.overwrite,
          "Replace an earlier model in --output_dir, and remove zerocc's earlier checkpoints");
  option("--export_checkpoint", checkpoints.exportFrom,
         "Instead of training, write this checkpoint's model to --output_dir");

  option("--learning_rate", flags.learningRate, "The peak rate (default 5e-5)");
  option("--lr_scheduler_type", flags.schedulerType,
         "linear (default), cosine, constant, constant_with_warmup, cosine_with_min_lr or "
         "warmup_stable_decay");
  option("--lr_scheduler_kwargs", flags.schedulerArguments, "The schedule's arguments, as JSON");
  option("--warmup_steps", flags.warmupSteps, "Below 1, a fraction of the run (default 0)");
  option("--weight_decay", flags.weightDecay, "(default 0)");
  option("--adam_beta1", flags.adamBeta1, "(default 0.9)");
  option("--adam_beta2", flags.adamBeta2, "(default 0.999)");
  option("--adam_epsilon", flags.adamEpsilon, "(default 1e-8)");
  option("--max_grad_norm", flags.maxGradNorm, "0 does not clip (default 1)");

  option("--model_name_or_path", flags.modelPath,
         "The folder or .pt2 file with the weights to start from");
  boolean("--train_from_scratch", flags.trainFromScratch, "Start from random weights");

  option("--threads", flags.threads, "CPU threads for each rank (default: cores / ranks)")
      ->check(between(1, 4096));
  option("--timeout", flags.timeoutSeconds, "Seconds that a peer may stay silent (default 1800)")
      ->check(between(0.001, 1e9));
  option("--profile", flags.profile, "Write a trace of rank 0's measured step to this file");
  boolean("--cuda_graphs", flags.cudaGraphs, "Replay steps as CUDA graphs (default true)");
  boolean(kShareGpus, flags.shareGpus, "Let ranks outnumber GPUs, for checks")->group("");
  option(kScramble, flags.scramble, "Run streams in random legal orders over NaN")->group("");
}

std::vector<std::string> givenRunFlags(const CLI::App &app) {
  std::vector<std::string> words;
  for (const CLI::Option *option : app.get_options()) {
    if (option->count() == 0 || !isRunFlag(*option))
      continue;
    std::string name = "--" + option->get_lnames().front();
    words.push_back(name + "=" + option->results().back());
  }
  return words;
}

bool parseFlags(CLI::App &app, int argc, const char *const *argv) {
  std::vector<std::string> words = plainWords(argc, argv);
  std::ranges::reverse(words); // as CLI11 wants them
  std::vector<CLI::App *> commands = app.get_subcommands(nullptr);
  commands.push_back(&app);
  for (CLI::App *command : commands) {
    command->set_version_flag("--version", "zerocc " ZEROCC_VERSION);
    for (CLI::Option *option : command->get_options())
      applyConventions(*option);
  }
  try {
    app.parse(words);
  } catch (const CLI::Success &request) {
    app.exit(request);
    return false;
  } catch (const CLI::ParseError &error) {
    fail("{}; see --help", error.what());
  }
  return true;
}

std::optional<RunFlags> parseRunFlags(int argc, const char *const *argv) {
  CLI::App app("Trains the model that zerocc compiled into this binary.", argv[0]);
  app.footer(fmt::format(R"(Examples:
  {0} --data corpus.txt --output_dir out --learning_rate 1e-5
  {0} --data chats.jsonl --save_steps 500 --resume_from_checkpoint latest
  torchrun --no-python --nproc_per_node 8 {0} --data corpus.txt)",
                         argv[0]));
  RunFlags flags;
  addRunFlags(app, flags);
  CLI::Option *calibrate =
      app.add_option("--calibrate", flags.calibrationFile,
                     "Instead of training, measure this machine and write a file for --hardware")
          ->expected(0, 1)
          ->type_name("[FILE]");
  if (!parseFlags(app, argc, argv))
    return std::nullopt;
  flags.calibrate = calibrate->count() > 0;
  flags.given = givenRunFlags(app);
  return flags;
}

} // namespace zerocc::runtime
