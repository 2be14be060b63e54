// Declares the run flags, by task.

#include "runtime/flags/RunFlags.h"

#include "runtime/base/Error.h"
#include "runtime/formats/Plan.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

namespace zerocc::runtime {
namespace {

constexpr const char *kAtRun = "(free at each run)";
/// The run flags that `--help` leaves out, and that are therefore in no group.
constexpr const char *kScramble = "--scramble", *kShareGpus = "--share_gpus";

bool isRunFlag(const CLI::Option &option) {
  return option.get_group().ends_with(kAtRun) || option.check_name(kScramble) ||
         option.check_name(kShareGpus);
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

constexpr double kMostSteps = 1e12;

/// Registers flags under one heading of the help.
struct Group {
  Group(CLI::App &app, const char *task) : app(app), heading(fmt::format("{} {}", task, kAtRun)) {}

  CLI::Option *option(const char *name, auto &value, const char *help) const {
    return app.add_option(name, value, help)->group(heading)->take_last();
  }
  CLI::Option *boolean(const char *name, bool &value, const char *help) const {
    return app.add_flag(name, value, help)->group(heading)->take_last();
  }

  CLI::App &app;
  std::string heading;
};

void addInputs(const Group &group, RunFlags &flags) {
  group.option("--model_name_or_path", flags.modelPath,
               "The folder or .pt2 file with the weights to start from");
  group.boolean("--train_from_scratch", flags.trainFromScratch, "Start from random weights");

  group.option("--data", flags.data,
               "Training data: .txt, .json, .jsonl, .parquet or a token file");
  group.option("--eval_data", flags.evalData, "Data to evaluate on, in the same forms");
  addDataFlags(group.app, flags.dataFlags, group.heading);
  group.boolean("--shuffle", flags.shuffle, "Shuffle the rows in each epoch (default true)");
  group.option("--seed", flags.seed, "Seeds shuffling, dropout and random weights (default 42)");
}

void addLength(const Group &group, RunFlags &flags) {
  group.option("--max_steps", flags.maxSteps, "Steps to train for; overrides the epochs")
      ->check(between(-1, kMostSteps));
  group.option("--num_train_epochs", flags.epochs, "Passes over the data (default 3)")
      ->check(between(0, 1e6));
  group.boolean("--do_train", flags.trains, "With false, only evaluate (default true)");

  group
      .option("--eval_steps", flags.evalSteps,
              "Steps between evaluations (default: only at the end)")
      ->check(between(0, kMostSteps));
  group
      .option("--early_stopping_steps", flags.patience,
              "Stop after so many evaluations in a row with no new lowest loss")
      ->check(between(1, kMostSteps));
  group.boolean("--load_best_model_at_end", flags.checkpoints.endsWithBest,
                "Save the model that had the lowest evaluation loss, and not the last");
}

void addOptimizer(const Group &group, RunFlags &flags) {
  group.option("--learning_rate", flags.learningRate, "The peak rate (default 5e-5)");
  group.option("--lr_scheduler_type", flags.schedulerType,
               "linear (default), cosine, constant, constant_with_warmup, cosine_with_min_lr or "
               "warmup_stable_decay");
  group.option("--lr_scheduler_kwargs", flags.schedulerArguments,
               "The schedule's arguments, as JSON");
  group.option("--warmup_steps", flags.warmupSteps, "Below 1, a fraction of the run (default 0)");
  group.option("--loraplus_lr_ratio", flags.loraPlusRatio,
               "LoRA+: the factor on the rate of lora_B and of vectors (default 1)");

  group.option("--weight_decay", flags.weightDecay, "(default 0)");
  group.option("--adam_beta1", flags.adamBeta1, "(default 0.9)");
  group.option("--adam_beta2", flags.adamBeta2, "(default 0.999)");
  group.option("--adam_epsilon", flags.adamEpsilon, "(default 1e-8)");
  group.option("--max_grad_norm", flags.maxGradNorm, "0 does not clip (default 1)");
}

void addPreferences(const Group &group, PreferenceFlags &flags) {
  auto number = [&](const char *name, float &value, const char *help, double most = 1e6) {
    group.option(name, value, help)->check(between(0, most));
  };
  plan::PreferenceNumbers<float> &numbers = flags.numbers;

  group.option("--ref_model", flags.reference,
               "The reference of DPO and KTO (default: the model, without any adapter)");
  number("--pref_beta", numbers.beta, "The factor from log-probabilities to rewards (default 0.1)");
  number("--pref_ftx", numbers.ftx,
         "The weight of a fine-tuning loss on chosen answers (default 0)");
  number("--dpo_label_smoothing", numbers.smoothing,
         "The share of pairs that are taken to be reversed (default 0)", 1);
  number("--simpo_gamma", numbers.gamma, "SimPO's target margin (default 0.5)");
  number("--kto_chosen_weight", numbers.chosenWeight, "Of desirable examples (default 1)");
  number("--kto_rejected_weight", numbers.rejectedWeight, "Of the others (default 1)");
}

void addSaving(const Group &group, RunFlags &flags) {
  CheckpointFlags &checkpoints = flags.checkpoints;
  group.option("--output_dir", flags.outputDir,
               "Gets the model and metrics (default trainer_output)");
  group.boolean(
      "--overwrite_output_dir", checkpoints.overwrite,
      "Replace an earlier model in --output_dir, and remove zerocc's earlier checkpoints");

  group.option("--save_steps", checkpoints.steps, "Steps between checkpoints (default 500)")
      ->check(between(0, kMostSteps));
  group.option("--save_strategy", checkpoints.strategy, "When to save checkpoints (default steps)")
      ->type_name("no|steps|epoch|best")
      ->transform(CLI::IsMember({"no", "steps", "epoch", "best"}, CLI::ignore_case));
  group.option("--save_total_limit", checkpoints.totalLimit, "Checkpoints to keep (default: all)");
  group.boolean("--save_only_model", checkpoints.onlyModel, "Save models, which cannot be resumed");

  group.option("--resume_from_checkpoint", checkpoints.resumeFrom,
               "A checkpoint-STEP folder, or latest: the newest in --output_dir, if there is one");
  group.boolean("--ignore_data_skip", checkpoints.ignoreDataSkip,
                "If the data has changed, resume from the first row of the epoch");
  group.option("--export_checkpoint", checkpoints.exportFrom,
               "Instead of training, write this checkpoint's model to --output_dir");
}

void addWatching(const Group &group, RunFlags &flags) {
  ReportFlags &reports = flags.reports;
  group.option("--logging_steps", flags.loggingSteps, "Steps between progress lines (default 1)")
      ->check(between(0, kMostSteps));
  group.boolean("--disable_tqdm", reports.hidesBar, "Show no progress bar, even on a terminal");
  group.boolean("--plot_loss", reports.plots, "Draw the losses in --output_dir, with matplotlib");

  group.option("--report_to", reports.services, "tensorboard, wandb, both, or none (default)")
      ->type_name("LIST");
  group.option("--logging_dir", reports.loggingDir,
               "Gets TensorBoard's events (default OUTPUT_DIR/runs)");
  group.option("--run_name", reports.runName, "The run's name in wandb");
  group.option("--profile", flags.profile, "Write a trace of rank 0's measured step to this file");
}

void addRanks(const Group &group, RunFlags &flags) {
  group.option("--threads", flags.threads, "CPU threads for each rank (default: cores / ranks)")
      ->check(between(1, 4096));
  group
      .option("--timeout", flags.timeoutSeconds,
              "Seconds that a peer may stay silent (default 1800)")
      ->check(between(0.001, 1e9));
  group.boolean("--cuda_graphs", flags.cudaGraphs, "Replay steps as CUDA graphs (default true)");

  group.boolean(kShareGpus, flags.shareGpus, "Let ranks outnumber GPUs, for checks")->group("");
  group.option(kScramble, flags.scramble, "Run streams in random legal orders over NaN")->group("");
}

} // namespace

void addRunFlags(CLI::App &app, RunFlags &flags) {
  addInputs({app, "Weights and data"}, flags);
  addLength({app, "Length and evaluation"}, flags);
  addOptimizer({app, "Optimizer"}, flags);
  addPreferences({app, "Preferences"}, flags.preferences);
  addSaving({app, "Saving and resuming"}, flags);
  addWatching({app, "Watching"}, flags);
  addRanks({app, "Ranks"}, flags);
}

void checkPreferenceFlags(const plan::Training &training, const PreferenceFlags &flags) {
  std::string_view loss = plan::text(training.pair_loss());
  if (training.objective() == plan::Objective::Dpo && flags.numbers.smoothing > 0 &&
      loss != "sigmoid")
    fail("'--dpo_label_smoothing' is {}, which only '--pref_loss' sigmoid takes, and the loss is "
         "{}; leave it out",
         flags.numbers.smoothing, loss);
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
