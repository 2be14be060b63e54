// The name, help and syntax that each member of `StepOptions` has in `zerocc-opt`.

#include "passes/OptionTable.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace zerocc;

namespace {

template <typename T>
bool parseWord(StringRef text, T &value, std::initializer_list<std::pair<StringRef, T>> words) {
  for (auto [word, meaning] : words) {
    if (text == word) {
      value = meaning;
      return true;
    }
  }
  return false;
}

template <std::integral T>
bool parse(StringRef text, T &value) {
  return llvm::to_integer(text, value, 10);
}

bool parse(StringRef text, double &value) { return llvm::to_float(text, value); }

bool parse(StringRef text, std::string &value) {
  value = text.str();
  return true;
}

bool parse(StringRef text, bool &value) {
  return parseWord(text, value,
                   {{"", true}, {"1", true}, {"true", true}, {"0", false}, {"false", false}});
}

bool parse(StringRef text, plan::DType &value) {
  using enum plan::DType;
  return parseWord(text, value, {{"f32", F32}, {"bf16", BF16}, {"f16", F16}});
}

bool parse(StringRef text, Offload &value) {
  using enum Offload;
  return parseWord(text, value, {{"device", None}, {"auto", Auto}, {"host", Host}, {"disk", Disk}});
}

bool parse(StringRef text, Optimizer &value) {
  using enum Optimizer;
  return parseWord(text, value,
                   {{"adamw", AdamW},
                    {"adam", Adam},
                    {"lion", Lion},
                    {"sgd", Sgd},
                    {"adagrad", Adagrad},
                    {"muon", Muon}});
}

/// -1 leaves the choice to the planner.
template <typename T>
bool parse(StringRef text, std::optional<T> &value) {
  value.reset();
  return text == "-1" || parse(text, value.emplace());
}

template <typename T>
bool parse(StringRef text, std::vector<T> &values) {
  values.clear();
  return llvm::all_of(llvm::split(text, ','),
                      [&](StringRef item) { return parse(item.trim(), values.emplace_back()); });
}

/// Setting any member of an optional group turns the group on.
template <typename T>
T &enable(std::optional<T> &group) {
  return group ? *group : group.emplace();
}

} // namespace

#define OPTION(NAME, MEMBER, HELP)                                                                 \
  OptionRow {                                                                                      \
    NAME, HELP, [](StepOptions &o, StringRef text) { return parse(text, MEMBER); }                 \
  }

static constexpr OptionRow kTable[] = {
    OPTION("world-size", o.worldSize, "Ranks in all"),
    OPTION("accumulation", o.accumulation, "Micro-batches a rank in each step"),
    OPTION("exported", o.exported, "The model is as torch.export wrote it"),

    OPTION("rank", enable(o.lora).rank, "LoRA: the adapters' inner width"),
    OPTION("scale", enable(o.lora).scale, "LoRA: the factor of their product"),
    OPTION("dropout", enable(o.lora).dropout, "LoRA: the rate of dropout on their input"),
    OPTION("targets", enable(o.lora).targets, "LoRA: the names of the weights to adapt"),
    OPTION("stacks", enable(o.lora).stacks, "LoRA: the names of the stacks of experts to adapt"),
    OPTION("double-fused-rank", enable(o.lora).doublesFusedRank,
           "LoRA: twice the rank for the gate and up of experts"),
    OPTION("token-matrices", enable(o.lora).tokenMatrices,
           "LoRA: the embeddings and heads whose tokens are trained"),
    OPTION("tokens", enable(o.lora).tokens, "LoRA: the rows of those to train"),
    OPTION("dora", enable(o.lora).decomposed, "LoRA: train each output's length apart, as DoRA"),
    OPTION("saved", enable(o.lora).saved, "LoRA: the names of the weights to train whole"),

    OPTION("fp4", enable(o.fourBit).fp4, "QLoRA: FP4, and not NF4"),
    OPTION("nested", enable(o.fourBit).nested, "QLoRA: quantise the scales too"),
    OPTION("spared", enable(o.fourBit).spared, "QLoRA: the names of weights that keep their type"),
    OPTION("fp8", o.fp8, "Multiply the linear layers in FP8"),

    OPTION("type", o.type, "The training type: f32, bf16 or f16"),
    OPTION("gradient-type", o.wireType, "The type in which gradients travel: f32, bf16 or f16"),
    OPTION("accumulation-type", o.accumulationType,
           "The type in which gradients add up: f32, bf16 or f16"),
    OPTION("algorithm", o.optimizer, "The optimizer: adamw, adam, lion, sgd, adagrad or muon"),
    OPTION("decay-all", o.decayAll, "Decay `undecayed` parameters too"),

    OPTION("stage", o.stage, "The ZeRO stage; -1 leaves it to the planner"),
    OPTION("recompute", o.recompute, "Recomputation: 1 for all, 0 for none, -1 as needed"),
    OPTION("reproducible", o.reproducible, "Add gradients in one order in every layout"),
    OPTION("expert-ranks", o.expertRanks, "Ranks that divide the experts among them"),
    OPTION("expert-chunks", o.expertChunks,
           "Chunks in which tokens go to their experts; 0 chooses by the shapes"),
    OPTION("sequence-ranks", o.sequenceRanks, "Ranks that split each row among them"),
    OPTION("long-rows", o.longRows,
           "Run in tiles, and offload activations and gradients as needed"),
    OPTION("tiles", o.tiles, "Tiles in which row-wise ops run; 0 chooses by the shapes"),
    OPTION("architecture", o.architecture, "The GPU's, such as 90 for sm_90; 0 is any"),
    OPTION("tiled-attention", o.tiledAttention, "Keep attention on a GPU off cuDNN"),
    OPTION("fixed-policy", o.fixedPolicy,
           "Do as FSDP2 does: a bucket a layer, one ahead, all or no recomputation"),
    OPTION("overlap-updates", o.overlapsUpdates, "Offloaded updates may overlap each other"),
    OPTION("memory-limit", o.memoryLimit, "Device bytes a rank"),
    OPTION("host-memory-limit", o.hostMemoryLimit, "Host bytes a rank"),

    OPTION("reduce-bucket", o.bounds.reduceBucket, "The most elements in a reduction"),
    OPTION("all-gather-bucket", o.bounds.allGatherBucket, "The most elements in a gather"),
    OPTION("prefetch", o.bounds.prefetch, "The most weights gathered ahead of their use"),
    OPTION("max-live", o.bounds.maxLive, "The most weights gathered at once"),
    OPTION("max-reuse-distance", o.bounds.maxReuseDistance,
           "The most weights used while others are kept"),
    OPTION("parameter-persistence", o.bounds.parameterPersistence,
           "The largest tensor that stays whole"),
    OPTION("model-persistence", o.bounds.modelPersistence, "The most weights that stay whole"),

    OPTION("shard-group", o.extensions.shardGroup, "Ranks in a MiCS group; -1 is all"),
    OPTION("secondary-group", o.extensions.secondaryGroup,
           "Ranks in an hpZ group; 1 is none, and -1 a node where that pays"),
    OPTION("quantized-weights", o.extensions.quantizedWeights, "Gather in int8"),
    OPTION("quantized-frozen", o.extensions.quantizedFrozen, "Store frozen weights in int8"),
    OPTION("quantized-gradients", o.extensions.quantizedGradients, "Reduce in int4"),
    OPTION("feedback-beta", enable(o.extensions.feedback).beta,
           "LoCo: the weight of the old error"),
    OPTION("feedback-period", enable(o.extensions.feedback).resetPeriod,
           "LoCo: updates between resets of the error"),
    OPTION("offload-state", o.extensions.optimizer,
           "The place of masters and moments: device, host, disk, or auto for what does not fit"),
    OPTION("offload-weights", o.extensions.parameters,
           "The place of weights: device, host, disk, or auto for what does not fit"),

    OPTION("chunk-rows", o.chunkRows, "Rows in a chunk of the loss; 0 chooses by the shapes"),
    OPTION("follow", o.followed,
           "The settings in the zero.plan of the same model with longer rows"),
};

#undef OPTION

ArrayRef<OptionRow> zerocc::optionTable() { return kTable; }

Type zerocc::floatTypeOf(plan::DType type, MLIRContext *context) {
  if (type == plan::DType::BF16)
    return BFloat16Type::get(context);
  return type == plan::DType::F16 ? Type(Float16Type::get(context)) : Float32Type::get(context);
}

zero::Algorithm zerocc::algorithmOf(Optimizer optimizer) {
  switch (optimizer) {
  case Optimizer::AdamW:
  case Optimizer::Muon:
    return zero::Algorithm::AdamW;
  case Optimizer::Adam:
    return zero::Algorithm::Adam;
  case Optimizer::Lion:
    return zero::Algorithm::Lion;
  case Optimizer::Sgd:
    return zero::Algorithm::Sgd;
  case Optimizer::Adagrad:
    return zero::Algorithm::Adagrad;
  }
  llvm_unreachable("unknown optimizer");
}
