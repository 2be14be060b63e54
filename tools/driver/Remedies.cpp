// Tries each way to save memory, going further until the job fits.

#include "tools/driver/Remedies.h"

#include "compiler/config/LowPrecision.h"

#include <fmt/core.h>

#include <utility>

namespace zerocc {
namespace {

/// Goes one step further in its direction and says how to ask for the result, or has no more steps.
using Change = std::optional<std::string> (*)(Options &);

std::optional<std::string> shardWeights(Options &options) {
  if (options.stage.value_or(3) < 3 && options.worldSize > 1) {
    options.stage = 3;
    return "\"stage\": 3 in the config";
  }
  return {};
}

std::optional<std::string> allowRecomputation(Options &options) {
  if (std::exchange(options.recompute, {}) != false)
    return {};
  return "leaving out --gradient_checkpointing false";
}

std::optional<std::string> offload(Options &options) {
  Extensions &extensions = options.extensions;
  if (options.stage == 0)
    return {};
  if (extensions.optimizer == Offload::None) {
    extensions.optimizer = Offload::Auto;
    return R"("offload_optimizer": {"device": "auto"} in the config)";
  }
  if (extensions.parameters != Offload::None || options.stage.value_or(3) < 3)
    return {};
  extensions.parameters = Offload::Auto;
  return R"("offload_optimizer" and "offload_param", each {"device": "auto"}, in the config)";
}

std::optional<std::string> halvePrecision(Options &options) {
  if (options.type != plan::DType::F32)
    return {};
  options.type = options.wireType = plan::DType::BF16;
  return "--bf16";
}

std::optional<std::string> doubleRanks(Options &options) {
  constexpr int64_t kMostRanks = 4096;
  // More CPU ranks would only share the same memory.
  if (options.target == plan::Target::Cpu || options.worldSize * 2 > kMostRanks)
    return {};
  options.worldSize *= 2;
  return fmt::format("--world_size {}", options.worldSize);
}

std::optional<std::string> adaptOnly(Options &options) {
  if (options.lora)
    return {};
  options.lora.emplace();
  return "--finetuning_type lora";
}

std::optional<std::string> quantizeFrozen(Options &options) {
  if (options.fourBit || options.fp8)
    return {};
  options.fourBit.emplace();
  return adaptOnly(options) ? "--finetuning_type lora --quantization_bit 4"
                            : "--quantization_bit 4";
}

std::optional<std::string> shrinkMoments(Options &options) {
  if (options.optimizer != Optimizer::AdamW || options.lora ||
      std::exchange(options.smallMoments, true))
    return {};
  return options.decayAll ? "--optim adamw_8bit, in place of the config's \"optimizer\""
                          : "--optim adamw_8bit";
}

std::optional<std::string> useFp8(Options &options) {
  bool isPossible =
      hasFp8(options) && !options.fourBit && !(options.lora && options.lora->decomposed);
  if (!isPossible || std::exchange(options.fp8, true))
    return {};
  return "--fp8";
}

std::optional<std::string> splitMicroBatch(Options &options) {
  for (int64_t parts = 2; parts <= options.microBatch; ++parts)
    if (options.microBatch % parts == 0) {
      options.microBatch /= parts;
      options.accumulation *= parts;
      return fmt::format("--per_device_train_batch_size {} --gradient_accumulation_steps {}",
                         options.microBatch, options.accumulation);
    }
  return {};
}

} // namespace

std::vector<std::string> findRemedies(const Options &options, int64_t needBytes, bool reshapable,
                                      int64_t longestRow,
                                      const std::function<bool(const Options &)> &fits) {
  std::vector<Change> changes{shardWeights,   allowRecomputation, offload,
                              halvePrecision, shrinkMoments,      useFp8,
                              doubleRanks};
  if (reshapable)
    changes.insert(changes.end(), {splitMicroBatch, adaptOnly, quantizeFrozen});

  std::vector<std::string> remedies;
  for (Change change : changes) {
    Options changed = options;
    std::optional<std::string> words;
    do
      words = change(changed);
    while (words && !fits(changed));
    if (words)
      remedies.push_back(*words);
  }
  if (longestRow > 0)
    remedies.push_back(fmt::format("--cutoff_len {}", longestRow));

  constexpr int64_t kMebibyte = 1 << 20;
  remedies.push_back(fmt::format("--memory_limit {}MiB, on hardware that has it",
                                 (needBytes + kMebibyte - 1) / kMebibyte));
  return remedies;
}

} // namespace zerocc
