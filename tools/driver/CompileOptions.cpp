// Declares the flags that are fixed when compiling, by task.

#include "tools/driver/CompileOptions.h"

#include "runtime/base/Error.h"

#include <CLI/App.hpp>

namespace zerocc {
namespace {

constexpr const char *kWhenCompiling = "(fixed when compiling)";

/// Registers flags under one heading of the help.
class Group {
public:
  Group(CLI::App &app, const char *task)
      : app(app), heading(fmt::format("{} {}", task, kWhenCompiling)) {}

  void option(const char *name, auto &value, const char *help, const char *type) const {
    app.add_option(name, value, help)->group(heading)->type_name(type)->take_last();
  }

  void boolean(const char *name, auto &value, const std::string &help) const {
    // Bound to a variable, an absent flag would read as false, and contradict a config.
    app.add_flag(name, help)->group(heading)->take_last()->each([&value, name](std::string word) {
      word = CLI::detail::to_lower(word);
      if (word != "true" && word != "false")
        fail("'{}' is '{}'; make it true or false", name, word);
      value = word == "true";
    });
  }

private:
  CLI::App &app;
  std::string heading;
};

void addBatch(const Group &group, CompileFlags &flags) {
  group.option("--deepspeed", flags.deepspeed, "A DeepSpeed config (default: stage 3)", "FILE");
  group.option("--cutoff_len", flags.rowLength,
               "Tokens in a row (default: 2048 or the model's limit)", "N");
  group.option("--row_lengths", flags.rowLengths,
               "Shorter rows for short batches, such as 256,512 (default auto: halvings)",
               "auto|off|LIST");
  group.boolean("--neat_packing", flags.options.neatPacking,
                "Pack documents into rows, where they do not attend to each other");
  group.option("--per_device_train_batch_size", flags.microBatch,
               "Rows in a micro-batch, or pairs of them (default 8)", "N");
  group.option("--gradient_accumulation_steps", flags.accumulation, "(default 1)", "N");

  group.boolean("--bf16", flags.bf16, "Train in bf16, with float32 masters");
  group.boolean("--fp16", flags.fp16, "Train in fp16, with float32 masters and loss scaling");
  group.boolean("--reproducible", flags.options.reproducible,
                "The same bits at every stage and world size");
}

void addTuning(const Group &group, CompileFlags &flags) {
  group.option("--finetuning_type", flags.lora.finetuningType, "(default full)",
               "full|freeze|lora");

  group.option("--pref_loss", flags.options.pairLoss, "The loss of --stage dpo (default sigmoid)",
               "sigmoid|hinge|ipo|orpo|simpo");

  FreezeFlags &freeze = flags.freeze;
  group.option("--freeze_trainable_layers", freeze.layers,
               "Under freeze, train the last N layers, or below 0 the first (default 2)", "N");
  group.option("--freeze_trainable_modules", freeze.modules,
               "Within those layers, such as mlp (default all)", "LIST");
  group.option("--freeze_extra_modules", freeze.extraModules,
               "Outside the layers, such as embed_tokens,lm_head", "LIST");

  VocabularyFlags &vocabulary = flags.vocabulary;
  group.option("--add_special_tokens", vocabulary.specialTokens,
               "Special tokens to add to the tokenizer; implies --resize_vocab", "LIST");
  group.option("--add_tokens", vocabulary.plainTokens, "Likewise, but ordinary ones", "LIST");
  group.boolean("--resize_vocab", vocabulary.resizes,
                "Give the embedding and the head a row for each token, to a multiple of 64");

  group.option("--neftune_noise_alpha", flags.embeddingNoise,
               "NEFTune: noise on the embeddings in training, such as 5", "X");
  group.option(
      "--moe_aux_loss_coef", flags.balanceCoefficient,
      "The weight of the experts' balance loss (default: the config's, under output_router_logits)",
      "X");
  group.boolean("--use_muon", flags.usesMuon, "DeepSpeed's Muon for the hidden matrices");
  group.option("--norm_type", flags.options.normType,
               "The clipping norm: p >= 1, or inf (default 2)", "P");
}

void addLora(const Group &group, LoraFlags &lora) {
  group.option("--lora_rank", lora.rank, "(default 8)", "N");
  group.option("--lora_alpha", lora.alpha, "(default: twice the rank)", "X");
  group.option("--lora_dropout", lora.dropout, "(default 0)", "X");
  group.boolean("--use_rslora", lora.stabilized,
                "Scale adapters by alpha over the rank's square root");
  group.boolean("--use_dora", lora.decomposed, "DoRA: also train the length of each output");

  group.option("--lora_target", lora.targets, "Such as q_proj,v_proj (default all)", "LIST");
  group.option("--lora_parameters", lora.parameters,
               "Of a mixture: experts.gate_up_proj, experts.down_proj, or the router, gate.weight",
               "LIST");
  group.option("--additional_target", lora.additionalTargets,
               "Modules to train whole and save in the adapter, such as embed_tokens,lm_head",
               "LIST");
  group.option("--trainable_token_indices", lora.tokens,
               "Tokens whose embedding and head are trained too (default: those that need it)",
               "LIST");
  group.option("--adapter_name_or_path", lora.adapter, "A PEFT adapter to continue", "DIR");
}

void addLowPrecision(const Group &group, CompileFlags &flags) {
  QuantizationFlags &quantization = flags.quantization;
  group.option("--quantization_bit", quantization.bits,
               "QLoRA: keep the frozen linear layers in 4 bits", "4");
  group.option("--quantization_type", quantization.type, "(default nf4)", "nf4|fp4");
  group.boolean("--double_quantization", quantization.nested,
                "Quantise the scales too (default true)");
  group.option("--quantization_method", quantization.method, "Only bitsandbytes' is known", "bnb");

  group.option("--optim", flags.optimizer,
               "adamw_8bit keeps the moments in 8 bits (default adamw_torch)", "NAME");
  group.boolean("--fp8", flags.options.fp8, "Multiply and gather the linear layers in FP8");
}

void addMachine(const Group &group, CompileFlags &flags) {
  group.option("--target", flags.target, "(default: cuda where a GPU is visible)", "cpu|cuda");
  group.option("--cpu", flags.cpu, "The processor, such as x86-64-v3 (default: this one)", "NAME");
  group.option("--hardware", flags.hardware,
               "A GPU, such as h100-sxm, b200 or rtx-4090, or a hardware file (default: this "
               "machine)",
               "FILE");
  group.option("--world_size", flags.worldSize, "(default: the launcher's, the visible GPUs, or 1)",
               "N");
  group.option("--ranks_per_node", flags.ranksPerNode, "Must divide the world size", "N");
  group.option("--inter_node_bandwidth", flags.interNodeBandwidth,
               "For each node, such as 100Gbit or 400GB (default: the hardware's)", "RATE");

  group.option("--expert_parallel_size", flags.expertRanks,
               "Ranks that divide the experts and send each other tokens (default auto: if faster)",
               "auto|N");
  group.option("--sequence_parallel_size", flags.sequenceRanks,
               "Ranks that split each row (default auto: the fewest that fit)", "auto|N");
  group.option("--memory_limit", flags.memoryLimit, "For each rank, such as 70GiB", "SIZE");
  group.boolean("--gradient_checkpointing", flags.options.recompute,
                "Recompute activations (default: as memory demands)");
  group.option("--attention_kernel", flags.attentionKernel,
               "On a GPU, tiled keeps attention off cuDNN (default auto: cuDNN where it can)",
               "auto|tiled");
  group.boolean("--fixed_policy", flags.options.fixedPolicy, "Plan as FSDP2 does, for comparison");
}

} // namespace

void addCompileFlags(CLI::App &app, CommandLine &line) {
  addBatch({app, "Batch and precision"}, line.compile);
  addTuning({app, "What is trained, and how"}, line.compile);
  addLora({app, "LoRA"}, line.compile.lora);
  addLowPrecision({app, "Low precision"}, line.compile);
  addMachine({app, "Machine and memory"}, line.compile);
  app.add_flag("--print_ir", line.printIr, "Write the IR to standard error after each pass");
}

std::vector<std::string> shapingWords(const CLI::App &app) {
  std::vector<std::string> words;
  for (const CLI::Option *option : app.get_options())
    if (option->count() > 0 && option->get_group().ends_with(kWhenCompiling) &&
        option->get_type_name() != "FILE")
      words.push_back(option->get_lnames().front() + "=" + option->results().back());
  return words;
}

} // namespace zerocc
