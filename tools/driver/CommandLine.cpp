// Declares the subcommands of `zerocc` and their flags, and parses them.

#include "tools/driver/CommandLine.h"

#include "runtime/formats/Archive.h"

#include "compiler/config/LlamaFactory.h"
#include "runtime/base/Error.h"
#include "runtime/base/Paths.h"
#include "runtime/launch/Processes.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <fmt/format.h>

namespace zerocc {
namespace {

constexpr const char *kGroup = "Fixed when compiling";
constexpr const char *kModelFlag = "--model_name_or_path";

constexpr const char *kCompileExamples = R"(Examples:
  zerocc compile ./Llama-3.2-1B --deepspeed ds_config.json --world_size 8 --bf16 -o train
  zerocc compile config.json --target cuda --world_size 64 --bf16 --plan_only -o plan
  zerocc compile llama3_lora_sft.yaml --hardware h100-sxm --world_size 8 --plan_only -o plan)";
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
constexpr const char *kMergeExamples = R"(Example:
  zerocc merge ./Qwen2.5-0.5B --adapter_name_or_path trainer_output -o merged)";
constexpr const char *kExamples = R"(Examples:
  zerocc compile MODEL --deepspeed ds_config.json --world_size 8 --bf16 -o train
  ./train --data corpus.txt --output_dir out --learning_rate 1e-5
  zerocc train MODEL --data corpus.txt

`zerocc compile --help` and `zerocc train --help` list the flags.)";

void addCompileFlags(CLI::App &app, CommandLine &line) {
  auto option = [&](const char *name, auto &value, const char *help, const char *type) {
    app.add_option(name, value, help)->group(kGroup)->type_name(type)->take_last();
  };
  auto boolean = [&](const char *name, auto &value, const std::string &help) {
    // Bound to a variable, an absent flag would read as false, and contradict a config.
    app.add_flag(name, help)->group(kGroup)->take_last()->each([&value, name](std::string word) {
      word = CLI::detail::to_lower(word);
      if (word != "true" && word != "false")
        fail("'{}' is '{}'; make it true or false", name, word);
      value = word == "true";
    });
  };
  CompileFlags &flags = line.compile;
  option("--deepspeed", flags.deepspeed, "A DeepSpeed config (default: stage 3)", "FILE");
  option("--target", flags.target, "(default: cuda where a GPU is visible)", "cpu|cuda");
  option("--cpu", flags.cpu, "The processor, such as x86-64-v3 (default: this one)", "NAME");
  option("--world_size", flags.worldSize, "(default: the launcher's, the visible GPUs, or 1)", "N");
  option("--ranks_per_node", flags.ranksPerNode, "Must divide the world size", "N");
  option("--cutoff_len", flags.rowLength, "Tokens in a row (default: 2048 or the model's limit)",
         "N");
  option("--row_lengths", flags.rowLengths,
         "Shorter rows for short batches, such as 256,512 (default auto: halvings)",
         "auto|off|LIST");
  boolean("--neat_packing", flags.options.neatPacking,
          "Pack documents into rows, where they do not attend to each other");
  option("--per_device_train_batch_size", flags.microBatch, "Rows in a micro-batch (default 8)",
         "N");
  option("--gradient_accumulation_steps", flags.accumulation, "(default 1)", "N");
  boolean("--bf16", flags.bf16, "Train in bf16, with float32 masters");
  boolean("--fp16", flags.fp16, "Train in fp16, with float32 masters and loss scaling");
  boolean("--gradient_checkpointing", flags.options.recompute,
          "Recompute activations (default: as memory demands)");
  option("--hardware", flags.hardware,
         "A GPU, such as h100-sxm, b200 or rtx-4090, or a hardware file (default: this machine)",
         "FILE");
  option("--attention_kernel", flags.attentionKernel,
         "On a GPU, tiled keeps attention off cuDNN (default auto: cuDNN where it can)",
         "auto|tiled");
  option("--inter_node_bandwidth", flags.interNodeBandwidth,
         "For each node, such as 100Gbit or 400GB (default: the hardware's)", "RATE");
  option("--memory_limit", flags.memoryLimit, "For each rank, such as 70GiB", "SIZE");
  option("--norm_type", flags.options.normType, "The clipping norm: p >= 1, or inf (default 2)",
         "P");
  boolean("--reproducible", flags.options.reproducible,
          "The same bits at every stage and world size");
  boolean("--fixed_policy", flags.options.fixedPolicy, "Plan as FSDP2 does, for comparison");

  LoraFlags &lora = flags.lora;
  option("--finetuning_type", lora.finetuningType, "(default full)", "full|freeze|lora");
  option("--lora_rank", lora.rank, "(default 8)", "N");
  option("--lora_alpha", lora.alpha, "(default: twice the rank)", "X");
  option("--lora_dropout", lora.dropout, "(default 0)", "X");
  boolean("--use_rslora", lora.stabilized, "Scale adapters by alpha over the rank's square root");
  option("--lora_target", lora.targets, "Such as q_proj,v_proj (default all)", "LIST");
  option("--trainable_token_indices", lora.tokens,
         "Tokens whose embedding and head are trained too (default: those that need it)", "LIST");
  option("--adapter_name_or_path", lora.adapter, "A PEFT adapter to continue", "DIR");

  FreezeFlags &freeze = flags.freeze;
  option("--freeze_trainable_layers", freeze.layers,
         "Under freeze, train the last N layers, or below 0 the first (default 2)", "N");
  option("--freeze_trainable_modules", freeze.modules,
         "Within those layers, such as mlp (default all)", "LIST");
  option("--freeze_extra_modules", freeze.extraModules,
         "Outside the layers, such as embed_tokens,lm_head", "LIST");

  app.add_flag("--print_ir", line.printIr, "Write the IR to standard error after each pass");
}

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
  command->add_option("--target", line.compile.target, "(default: cuda where a GPU is visible)");
  command->add_option("--world_size", line.compile.worldSize, "(default: the visible GPUs, or 2)")
      ->check(CLI::Range(1, runtime::kMaxLocalRanks));
  command->add_option("--threads", line.run.threads, "For each CPU rank (default: cores / ranks)")
      ->check(CLI::Range(1, 4096));
  return command;
}

std::vector<std::string> shapingWords(const CLI::App &app) {
  std::vector<std::string> words;
  for (const CLI::Option *option : app.get_options())
    if (option->count() > 0 && option->get_group() == kGroup && option->get_type_name() != "FILE")
      words.push_back(option->get_lnames().front() + "=" + option->results().back());
  return words;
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

/// The words of `zerocc compile` with a job file, without the flags that are a run's.
std::vector<std::string> translateForCompiling(std::span<const std::string> given,
                                               const CLI::App &compile, const CLI::App &train) {
  OwnFlags own = flagsOf(compile), all = flagsOf(train);
  all.insert(own.begin(), own.end());

  std::vector<std::string> words(given.begin(), given.end());
  std::ranges::replace(words, std::string("-o"), std::string("--output"));

  std::vector<std::string> kept, left;
  for (const std::string &word : translateTrainWords(words, all)) {
    std::string name = word.starts_with("--") ? word.substr(2, word.find('=') - 2) : "";
    if (all.contains(name) && !own.contains(name))
      left.push_back("--" + name);
    else
      kept.push_back(word);
  }

  if (!left.empty() && std::ranges::count(kept, "--plan_only=true") == 0)
    warn("a binary does not keep the job's {}; give those when you run it, or use zerocc train",
         fmt::join(left, ", "));
  return kept;
}

/// The words of a job may be LLaMA-Factory's, and are translated first.
bool parse(CLI::App &app, const CLI::App &compile, const CLI::App &train, const CLI::App &preview,
           std::vector<std::string> words) {
  if (words.size() > 1) {
    std::vector<std::string> rest(words.begin() + 2, words.end());
    for (const CLI::App *command : {&train, &preview})
      if (command->check_name(words[1]))
        rest = translateTrainWords(rest, flagsOf(*command));
    if (compile.check_name(words[1]) && std::ranges::any_of(rest, isJobFile))
      rest = translateForCompiling(rest, compile, train);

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
  compile->add_option("-o,--output", line.output, "The binary to write")->required();
  compile->add_flag("--plan_only", line.planOnly, "Write the plan alone, for zerocc-dump");
  addCompileFlags(*compile, line);

  CLI::App *train = command("train", "Compile, unless cached, and run", kTrainExamples);
  addCompileFlags(*train, line);
  runtime::addRunFlags(*train, line.run);

  CLI::App *preview = command("preview", "Show rows as the model sees them", kPreviewExamples);
  addCompileFlags(*preview, line);
  runtime::addRunFlags(*preview, line.run);
  for (CLI::Option *option : preview->get_options())
    if (option->nonpositional() && option != preview->get_help_ptr())
      option->group(""); // `zerocc train --help` lists them
  preview->add_option("--rows", line.previewRows, "How many to show (default 5)")
      ->check(CLI::Range(1, 100'000));
  preview->add_flag("--json", line.printsJson, "Print their input_ids and labels instead");

  CLI::App *merge = command("merge", "Merge a LoRA adapter into its model", kMergeExamples);
  merge->add_option(kModelFlag, line.run.modelPath, "Another way to give MODEL");
  merge->add_option("--adapter_name_or_path", line.compile.lora.adapter, "The adapter's folder")
      ->required();
  merge->add_option("-o,--output", line.output, "The folder to write")->required();

  CLI::App *convert = addConvert(app, line), *calibrate = addCalibrate(app, line);

  if (!parse(app, *compile, *train, *preview, {argv, argv + argc}))
    return std::nullopt;
  if (app.get_subcommands().empty())
    fail("give a command: compile, train, preview, merge, convert or calibrate; see --help");
  if (*convert || *calibrate) {
    line.command = *convert ? CommandLine::Command::Convert : CommandLine::Command::Calibrate;
    return line;
  }
  line.command = *compile   ? CommandLine::Command::Compile
                 : *train   ? CommandLine::Command::Train
                 : *preview ? CommandLine::Command::Preview
                            : CommandLine::Command::Merge;
  line.shapingWords = shapingWords(*app.get_subcommands().front());

  // Beside MODEL, the flag names other weights to start a run from. Alone, it is MODEL.
  if (line.model.empty()) {
    line.model = std::exchange(line.run.modelPath, "");
    train->get_option(kModelFlag)->clear();
  } else if (!*train && !*preview && !line.run.modelPath.empty() &&
             (*compile || !runtime::isArchive(line.model))) {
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
