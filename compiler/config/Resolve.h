// Reconciles the flags, the DeepSpeed config, the model and the machine.

#ifndef ZEROCC_COMPILER_CONFIG_RESOLVE_H
#define ZEROCC_COMPILER_CONFIG_RESOLVE_H

#include "compiler/config/CompileFlags.h"
#include "compiler/config/DeepSpeedConfig.h"
#include "compiler/config/Machine.h"

namespace zerocc {

constexpr int64_t kMostTokensInMicroBatch = 1 << 26;

/// What a model says of the micro-batches that it takes.
struct BatchLimits {
  /// The number of positions that it was made for.
  int64_t positions = 0;
  /// Whether it has an embedding for each of those, and so can take no more.
  bool learntPositions = false;
  /// Set by a model whose shapes are fixed; `origin` names the place.
  std::optional<int64_t> rows, length;
  std::string origin;
};

/// That of `--target`, or else of the machine.
plan::Target chooseTarget(const CompileFlags &flags, const Machine &machine);

/// The target, the ranks, and the memory and rates that each has.
void resolveHardware(Options &options, const CompileFlags &flags, const Machine &machine);

/// Everything but `Options::lora`, which needs the model's layers.
Options resolveOptions(const CompileFlags &flags, const DeepSpeedConfig &config,
                       const BatchLimits &model, const Machine &machine);

} // namespace zerocc

#endif // ZEROCC_COMPILER_CONFIG_RESOLVE_H
