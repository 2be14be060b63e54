// Combines flags, config and machine into the target, ranks, batch, precision and sharding.

#include "compiler/config/Resolve.h"

#include "compiler/config/Claim.h"
#include "compiler/config/Extensions.h"
#include "compiler/config/LowPrecision.h"
#include "compiler/config/Units.h"
#include "runtime/formats/Plan.h"

#include "llvm/ADT/StringRef.h"

namespace zerocc {
namespace {

using Count = Claim<int64_t>;

constexpr int64_t kMostRanks = 1 << 16, kMostCount = 1 << 20;
constexpr int64_t kDefaultMicroBatch = 8, kDefaultRowLength = 2048;

Hardware chooseHardware(const CompileFlags &flags, const Machine &machine) {
  plan::Target target = chooseTarget(flags, machine);
  if (!flags.hardware)
    return machine.hardware(target);
  Hardware hardware = loadHardware(*flags.hardware);
  if (flags.target && hardware.target != target)
    fail("'--target' is {}, but '--hardware' {} is for the other target; leave one out",
         *flags.target, *flags.hardware);
  return hardware;
}

void resolveRanks(Options &options, const CompileFlags &flags, const Machine &machine,
                  const Hardware &hardware) {
  bool cuda = hardware.target == plan::Target::Cuda;
  auto ranks = [](const char *name, int64_t count) {
    return *Count().from(name, count, 1, kMostRanks).value;
  };
  int64_t visible = cuda ? std::max<int64_t>(machine.gpus, 1) : 1;
  int64_t world =
      ranks("'--world_size'", flags.worldSize.value_or(machine.worldSize.value_or(visible)));
  int64_t perNode = cuda ? std::min(world, hardware.devices) : world;
  if (machine.worldSize == world)
    perNode = machine.ranksPerNode.value_or(perNode);
  perNode = ranks("'--ranks_per_node'", flags.ranksPerNode.value_or(perNode));
  if (world % perNode != 0)
    fail("{} ranks do not fill nodes of {}; give a '--ranks_per_node' that divides '--world_size'",
         world, perNode);
  options.worldSize = world;
  options.ranksPerNode = perNode;
}

int64_t memoryLimit(const CompileFlags &flags, const Hardware &hardware, int64_t ranksPerNode) {
  if (flags.memoryLimit)
    return *Count()
                .from("'--memory_limit'", parseSize(*flags.memoryLimit, "'--memory_limit'"), 1,
                      INT64_MAX)
                .value;
  int64_t bytes = hardware.target == plan::Target::Cuda ? hardware.deviceBytes
                                                        : hardware.hostBytes / ranksPerNode;
  if (bytes <= hardware.reserveBytes)
    fail("{} has {} MiB for each of {} ranks, and reserves {} MiB of that; lower "
         "'--ranks_per_node', or give '--memory_limit'",
         hardware.name, bytes >> 20, ranksPerNode, hardware.reserveBytes >> 20);
  return bytes - hardware.reserveBytes;
}

Count configCount(const Field &field, int64_t most) {
  return field ? Count{field.integer(1, most), field.place()} : Count{};
}

/// The value of a flag that is `auto` or a number of ranks.
std::optional<int64_t> parseRanks(const char *flag, const std::string &text) {
  std::optional<int64_t> given;
  if (text != "auto" && llvm::StringRef(text).getAsInteger(10, given.emplace()))
    fail("{} is '{}'; make it auto or a number of ranks", flag, text);
  return given;
}

void checkDividesWorld(const Count &ranks, const char *flag, const Options &options) {
  if (options.worldSize % ranks.value.value_or(1) != 0)
    fail("{} is {}, which does not divide the world of {} ranks; make {} a size that does, or auto",
         ranks.origin, *ranks.value, options.worldSize, flag);
}

void resolveSequenceRanks(Options &options, const CompileFlags &flags,
                          const DeepSpeedConfig &config) {
  constexpr const char *kFlag = "'--sequence_parallel_size'";
  Count ranks = configCount(config["sequence_parallel_size"], kMostRanks)
                    .from(kFlag, parseRanks(kFlag, flags.sequenceRanks), 1, kMostRanks);
  checkDividesWorld(ranks, kFlag, options);
  options.sequenceRanks = ranks.value;
}

/// Any two of the three batch sizes fix the third, before any default does.
void resolveBatch(Options &options, const CompileFlags &flags, const DeepSpeedConfig &config,
                  const BatchLimits &model) {
  Count micro = configCount(config["train_micro_batch_size_per_gpu"], kMostCount)
                    .from("'--per_device_train_batch_size'", flags.microBatch, 1, kMostCount)
                    .from(model.origin + ": the number of rows", model.rows, 1, kMostCount);
  Count steps = configCount(config["gradient_accumulation_steps"], kMostCount)
                    .from("'--gradient_accumulation_steps'", flags.accumulation, 1, kMostCount);
  Count total = configCount(config["train_batch_size"], kMostCount * options.worldSize);

  options.microBatch = micro.value.value_or(kDefaultMicroBatch);
  options.accumulation = steps.value.value_or(1);
  if (total.value) {
    int64_t sharing = options.sequenceRanks.value_or(1), groups = options.worldSize / sharing;
    int64_t rowsPerRank = *total.value / groups;
    if (!micro.value)
      options.microBatch = std::max<int64_t>(rowsPerRank / options.accumulation, 1);
    else if (!steps.value)
      options.accumulation = std::max<int64_t>(rowsPerRank / options.microBatch, 1);
    int64_t product = options.microBatch * options.accumulation * groups;
    if (product != *total.value)
      fail("{} is {}, but a micro-batch of {} x {} accumulation steps x {} {} is {}; set the "
           "key to \"auto\", or change --per_device_train_batch_size, "
           "--gradient_accumulation_steps or --world_size",
           total.origin, *total.value, options.microBatch, options.accumulation, groups,
           sharing > 1 ? "groups of ranks that split rows" : "ranks", product);
  }

  options.rowLength =
      Count()
          .from("'--cutoff_len'", flags.rowLength, 1, kMostTokensInMicroBatch)
          .from(model.origin + ": the row length", model.length, 1, kMostTokensInMicroBatch)
          .value.value_or(std::min(kDefaultRowLength, model.positions));
  if (options.rowsInMicroBatch() * options.rowLength > kMostTokensInMicroBatch)
    fail("a micro-batch of {} rows of {} is past the limit of {} tokens; lower '--cutoff_len' or "
         "'--per_device_train_batch_size'",
         options.rowsInMicroBatch(), options.rowLength, kMostTokensInMicroBatch);
}

plan::DType floatType(const Field &field, plan::DType absent) {
  using enum plan::DType;
  constexpr plan::DType kTypes[] = {F32, BF16, F16};
  return field
             ? kTypes[field.choice({"fp32", "bf16", "fp16", "float32", "bfloat16", "float16"}) % 3]
             : absent;
}

void resolvePrecision(Options &options, const CompileFlags &flags, const DeepSpeedConfig &config) {
  auto enabled = [](const Field &field, const char *flag, std::optional<bool> given) {
    return (field ? Claim<bool>{field.boolean(), field.place()} : Claim<bool>{}).from(flag, given);
  };
  Claim<bool> bf16 = enabled(config["bf16.enabled"], "'--bf16'", flags.bf16);
  Claim<bool> fp16 = enabled(config["fp16.enabled"], "'--fp16'", flags.fp16);
  if (bf16.value == true && fp16.value == true)
    fail("{} and {} are both true; training has one type, so turn one off", fp16.origin,
         bf16.origin);
  options.type = bf16.value == true   ? plan::DType::BF16
                 : fp16.value == true ? plan::DType::F16
                                      : plan::DType::F32;
  if (Field stated = config["data_types.param_dtype"];
      floatType(stated, options.type) != options.type)
    stated.reject("training is in {}, so turn on the matching 'bf16' or 'fp16', or remove the key",
                  plan::typeName(options.type));

  options.wireType = floatType(config["communication_data_type"], options.type);
  options.accumulationType = floatType(config["data_types.grad_accum_dtype"], plan::DType::F32);
}

void resolveSharding(Options &options, const DeepSpeedConfig &config) {
  if (config.isAuto("zero_optimization.stage"))
    options.stage.reset();
  else if (Field stage = config["zero_optimization.stage"])
    options.stage = stage.integer(0, 3);
  else
    options.stage = 0;

  auto bound = [&](const char *key, int64_t least = 0) -> std::optional<int64_t> {
    Field field = config[std::string("zero_optimization.") + key];
    if (!field)
      return std::nullopt;
    // Configs write "no bound" as 2^63 - 1 and beyond. This is as good, and safe to add to.
    constexpr int64_t kUnbounded = int64_t{1} << 56;
    bool huge = field.value().is_number() && field.value().to_number<double>() > kUnbounded;
    return huge ? kUnbounded : field.integer(least, kUnbounded);
  };
  options.bounds = {.reduceBucket = bound("reduce_bucket_size", 1),
                    .allGatherBucket = bound("allgather_bucket_size"),
                    .prefetch = bound("stage3_prefetch_bucket_size"),
                    .maxLive = bound("stage3_max_live_parameters"),
                    .maxReuseDistance = bound("stage3_max_reuse_distance"),
                    .parameterPersistence = bound("stage3_param_persistence_threshold"),
                    .modelPersistence = bound("stage3_model_persistence_threshold")};
}

void resolveExpertRanks(Options &options, const CompileFlags &flags,
                        const DeepSpeedConfig &config) {
  constexpr const char *kFlag = "'--expert_parallel_size'", *kKey = "expert_parallel.autoep_size";
  std::optional<int64_t> given = parseRanks(kFlag, flags.expertRanks);

  Count ranks;
  if (Field enabled = config["expert_parallel.enabled"];
      enabled && enabled.boolean() && !config.isAuto(kKey))
    ranks = config[kKey] ? configCount(config[kKey], kMostRanks) : Count{1, config[kKey].place()};
  options.expertRanks = ranks.from(kFlag, given, 1, kMostRanks).value;
  checkDividesWorld(ranks, kFlag, options);
}

/// As a config's Muon with every other setting left to the flags.
void useMuon(Options &options, const DeepSpeedConfig &config) {
  if (options.optimizer == Optimizer::Muon)
    return;
  if (Field named = config["optimizer.type"])
    named.reject("'--use_muon' is given, so leave that out or remove the section 'optimizer'");

  options.optimizer = Optimizer::Muon;
  options.decayAll = true;
  plan::SettingT &momentum = options.settings.emplace_back();
  momentum.name = momentum.key = "momentum";
  momentum.value = 0.95;
}

} // namespace

plan::Target chooseTarget(const CompileFlags &flags, const Machine &machine) {
  if (flags.target && flags.target != "cpu" && flags.target != "cuda")
    fail("'--target' is '{}'; make it cpu or cuda", *flags.target);
  bool cuda = flags.target ? flags.target == "cuda" : machine.gpus > 0;
  return cuda ? plan::Target::Cuda : plan::Target::Cpu;
}

void resolveHardware(Options &options, const CompileFlags &flags, const Machine &machine) {
  Hardware hardware = chooseHardware(flags, machine);
  options.target = hardware.target;
  options.hardware = hardware.name;
  options.architecture = hardware.architecture;
  resolveRanks(options, flags, machine, hardware);
  options.memoryLimit = memoryLimit(flags, hardware, options.ranksPerNode);
  options.hostMemoryLimit =
      std::max<int64_t>(hardware.hostBytes / options.ranksPerNode - hardware.reserveBytes, 0);
  options.rates = hardware.ratesFor(options.ranksPerNode);
  if (flags.interNodeBandwidth)
    options.rates.interNodeBandwidth =
        parseRate(*flags.interNodeBandwidth, "'--inter_node_bandwidth'");
}

Options resolveOptions(const CompileFlags &flags, const DeepSpeedConfig &config,
                       const BatchLimits &model, const Machine &machine) {
  if (!(flags.options.normType >= 1))
    fail("'--norm_type' is {}; make it 1 or more, or inf", flags.options.normType);
  if (flags.attentionKernel != "auto" && flags.attentionKernel != "tiled")
    fail("'--attention_kernel' is '{}'; make it auto or tiled", flags.attentionKernel);

  if (flags.options.neatPacking && plan::learnsPreferences(flags.options.objective))
    fail("'--neat_packing' is on, but '--stage' {} scores each row as a whole; leave packing out",
         plan::stageName(flags.options.objective));

  if (flags.embeddingNoise > 0 && plan::learnsPreferences(flags.options.objective))
    warn("'--neftune_noise_alpha' has no effect, since preferences are learnt without noise");

  Claim<double>().from("'--neftune_noise_alpha'", flags.embeddingNoise, 0, 1e6);
  Claim<double>().from("'--moe_aux_loss_coef'", flags.balanceCoefficient, 0, 1e6);

  Options options = flags.options;
  options.tiledAttention = flags.attentionKernel == "tiled";
  resolveHardware(options, flags, machine);
  resolveSequenceRanks(options, flags, config);
  resolveBatch(options, flags, config, model);
  resolvePrecision(options, flags, config);
  resolveSharding(options, config);
  resolveExtensions(options, config);
  resolveExpertRanks(options, flags, config);
  config.readTraining(options);
  resolveLowPrecision(options, flags, config);
  if (flags.usesMuon)
    useMuon(options, config);
  return options;
}

} // namespace zerocc
