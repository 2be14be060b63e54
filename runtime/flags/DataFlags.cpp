// Declares and checks the flags that describe a run's data.

#include "runtime/flags/DataFlags.h"

#include "runtime/base/Error.h"
#include "runtime/flags/RunFlags.h"

#include <CLI/App.hpp>

namespace zerocc::runtime {

CLI::Option *addStageFlag(CLI::App &app, DataFlags &flags) {
  return app
      .add_option("--stage", "pt learns text, sft answers (default: as the rows suggest). The "
                             "others learn preferences, and are fixed when compiling")
      ->type_name("pt|sft|dpo|kto|rm")
      ->take_last()
      ->each([&flags](const std::string &stage) { flags.objective = plan::objectiveNamed(stage); });
}

void addDataFlags(CLI::App &app, DataFlags &flags, const std::string &group) {
  auto adopt = [&](CLI::Option *option) { return option->group(group)->take_last(); };
  auto option = [&](const char *name, auto &value, const char *help) {
    return adopt(app.add_option(name, value, help));
  };
  auto boolean = [&](const char *name, auto &value, const std::string &help) {
    adopt(app.add_flag(name, help))
        ->transform(CLI::IsMember({"true", "false"}, CLI::ignore_case))
        ->each([&value](const std::string &word) { value = word == "true"; });
  };
  const CLI::Range count(int64_t{1}, INT64_MAX);

  option("--dataset", flags.dataset, "Instead of --data: names in dataset_info.json, with commas");
  option("--eval_dataset", flags.evalDataset, "Likewise, instead of --eval_data");
  option("--dataset_dir", flags.datasetDir, "The folder with dataset_info.json (default data)");
  option("--mix_strategy", flags.mixStrategy,
         "concat (default), or interleave_under, interleave_over or interleave_once")
      ->transform(
          CLI::IsMember({"concat", "interleave_under", "interleave_over", "interleave_once"}));
  option("--interleave_probs", flags.interleaveProbabilities,
         "Each data set's share, such as 0.8,0.2 (default: they take turns)")
      ->type_name("LIST");
  adopt(addStageFlag(app, flags));
  option("--max_samples", flags.maxSamples, "Take only the first rows of each dataset")
      ->check(count);
  option("--val_size", flags.valSize, "Rows to hold out for evaluation; below 1, a fraction");
  boolean("--dataloader_drop_last", flags.dropLast,
          "Leave out an epoch's last rows, unless they give each rank a whole micro-batch");
  boolean("--packing", flags.packing, "Join documents in a row (default: only text)");
  option("--preprocessing_batch_size", flags.packingGroup,
         "Examples that are packed, or for KTO mismatched, among themselves (default 1000)")
      ->check(count);
  option("--tokenized_path", flags.tokenizedPath,
         "A folder in which to keep token files (default: the user's cache)");

  option("--template", flags.chatTemplate,
         "A LLaMA-Factory name or a .jinja file (default: the model's own chat template)");
  // Bound to the optional, an empty message would read as none given.
  adopt(app.add_option("--default_system", "The system message of rows that have none"))
      ->each([&flags](const std::string &message) { flags.defaultSystem = message; });
  boolean("--enable_thinking", flags.enableThinking, "For the templates of reasoning models");
  boolean("--train_on_prompt", flags.trainOnPrompt, "Learn prompts as well as answers");
  boolean("--mask_history", flags.maskHistory, "Learn only the last answer of a conversation");
}

bool evaluates(const RunFlags &flags) {
  return !flags.evalData.empty() || !flags.dataFlags.evalDataset.empty() ||
         flags.dataFlags.valSize > 0;
}

bool readsTrainingData(const RunFlags &flags) {
  return flags.trains || flags.dataFlags.valSize > 0;
}

void checkDataFlags(const RunFlags &flags) {
  const DataFlags &data = flags.dataFlags;
  auto exclude = [](const char *first, bool hasFirst, const char *second, bool hasSecond) {
    if (hasFirst && hasSecond)
      fail("'{}' and '{}' are both given; leave one out", first, second);
  };
  if (!flags.trains && !evaluates(flags))
    fail("'--do_train' is false, and there is nothing to evaluate; give --eval_data, "
         "--eval_dataset or --val_size");
  if (flags.data.empty() && data.dataset.empty() && readsTrainingData(flags))
    fail("'--data' is missing; name a .txt, .json, .jsonl, .parquet or token file to train on, or "
         "for an exported model a .safetensors file, or give --dataset");
  if (!data.interleaveProbabilities.empty() && data.mixStrategy == "concat")
    fail("'--interleave_probs' is given, but '--mix_strategy' is concat; make that "
         "interleave_under, interleave_over or interleave_once");
  if (data.mixStrategy != "concat" && !flags.data.empty())
    fail("'--mix_strategy' mixes the data sets of '--dataset'; give those in place of --data");
  if (data.packing == true && plan::learnsPreferences(data.objective))
    fail("'--packing' is on, but '--stage' {} scores each row as a whole; leave packing out",
         plan::stageName(data.objective));
  if (!(data.valSize >= 0))
    fail("'--val_size' is {}; give a number of rows, or a fraction from 0 to 1", data.valSize);
  exclude("--data", !flags.data.empty(), "--dataset", !data.dataset.empty());
  exclude("--eval_data", !flags.evalData.empty(), "--eval_dataset", !data.evalDataset.empty());
  exclude("--val_size", data.valSize > 0, "--eval_data", !flags.evalData.empty());
  exclude("--val_size", data.valSize > 0, "--eval_dataset", !data.evalDataset.empty());
  exclude("--train_on_prompt", data.trainOnPrompt, "--mask_history", data.maskHistory);
  if (flags.evalSteps > 0 && !evaluates(flags))
    fail("'--eval_steps' has nothing to evaluate; give --eval_data, --eval_dataset or --val_size");

  bool watchesLoss = flags.patience || flags.checkpoints.savesBest();
  if (watchesLoss && flags.trains && flags.evalSteps == 0)
    fail("'--early_stopping_steps', '--load_best_model_at_end' and '--save_strategy' best compare "
         "evaluations; give --eval_steps, or with LLaMA-Factory's flags an eval_strategy");
  if (flags.checkpoints.endsWithBest && flags.checkpoints.strategy == "no")
    fail("'--load_best_model_at_end' needs checkpoints, but '--save_strategy' is no; make it best");
}

} // namespace zerocc::runtime
