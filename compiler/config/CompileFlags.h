#ifndef ZEROCC_COMPILER_CONFIG_COMPILEFLAGS_H
#define ZEROCC_COMPILER_CONFIG_COMPILEFLAGS_H

#include <cstdint>
#include <optional>
#include <string>

namespace zerocc {

struct LoraFlags {
  std::optional<std::string> finetuningType, targets, adapter, tokens;
  std::optional<int64_t> rank;
  std::optional<double> alpha, dropout;
};

/// The flags that are fixed when compiling, as given. An optional is empty when its flag was not.
struct CompileFlags {
  std::optional<std::string> deepspeed, target, hardware, interNodeBandwidth, memoryLimit;
  /// Empty for this machine's processor.
  std::string cpu;
  std::optional<int64_t> worldSize, ranksPerNode, rowLength, microBatch, accumulation;
  std::optional<bool> bf16, fp16, recompute;
  double normType = 2;
  bool reproducible = false, fixedPolicy = false;
  LoraFlags lora;
  std::string rowLengths = "auto";
  bool neatPacking = false;
};

} // namespace zerocc

#endif // ZEROCC_COMPILER_CONFIG_COMPILEFLAGS_H
