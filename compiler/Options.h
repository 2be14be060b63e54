// What is fixed when compiling, once the flags and the DeepSpeed config have been reconciled.

#ifndef ZEROCC_COMPILER_OPTIONS_H
#define ZEROCC_COMPILER_OPTIONS_H

#include "runtime/formats/Plan_generated.h"
#include "runtime/formats/Rates.h"

#include <optional>
#include <string>
#include <vector>

namespace zerocc {

/// DeepSpeed's size bounds, in elements. An absent one leaves the choice to the planner.
struct SizeBounds {
  std::optional<int64_t> reduceBucket, allGatherBucket, prefetch, maxLive, maxReuseDistance,
      parameterPersistence, modelPersistence;
};

enum class Optimizer { AdamW, Adam, Lion, Sgd, Adagrad, Muon };

struct LoraOptions {
  int64_t rank = 8;
  /// The factor of B * A: alpha / rank, or alpha / sqrt(rank).
  double scale = 2, dropout = 0;
  /// The weights to adapt, by their exact names. Empty is every linear layer but the head.
  std::vector<std::string> targets;
  /// The embeddings and heads, by their weights' names, whose rows for `tokens` are trained too.
  std::vector<std::string> tokenMatrices;
  std::vector<int64_t> tokens;
};

/// Where state goes that does not stay on the device. `Auto` moves to the host only what does not
/// fit.
enum class Offload { None, Auto, Host, Disk };

/// LoCo's error feedback.
struct ErrorFeedback {
  double beta = 0.8;
  int64_t resetPeriod = 1024;
};

/// ZeRO++, MiCS and offload.
struct Extensions {
  /// The ranks of an hpZ group. 1 forbids hpZ, and absent leaves it to the planner.
  std::optional<int64_t> secondaryGroup;
  /// The ranks of a MiCS group, which share one copy of the state; absent is all of them.
  std::optional<int64_t> shardGroup;
  bool quantizedWeights = false, quantizedFrozen = false, quantizedGradients = false;
  std::optional<ErrorFeedback> feedback;
  Offload optimizer = Offload::None, parameters = Offload::None;
  std::string diskPath;
};

struct Options {
  plan::Target target = plan::Target::Cpu;
  int64_t worldSize = 1, ranksPerNode = 1;
  int64_t rowLength = 0, microBatch = 1, accumulation = 1;
  /// Rows are packed, and attention keeps their documents apart.
  bool neatPacking = false;
  /// The model is as PyTorch wrote it down, with its attention and its residuals yet to be found.
  bool exported = false;

  /// The training type, the type in which gradients travel, and the one in which they add up.
  plan::DType type = plan::DType::F32, wireType = plan::DType::F32,
              accumulationType = plan::DType::F32;

  /// Absent leaves the stage to the planner.
  std::optional<int> stage = 3;
  SizeBounds bounds;
  Extensions extensions;
  /// Absent recomputes as much as the memory limit demands.
  std::optional<bool> recompute;
  bool reproducible = false;
  /// Plans as FSDP2 does, for comparison.
  bool fixedPolicy = false;

  Optimizer optimizer = Optimizer::AdamW;
  /// An optimizer named in a config decays every tensor; Trainer's spares the `undecayed` ones.
  bool decayAll = false;
  double normType = 2;
  plan::Scheduler scheduler = plan::Scheduler::Trainer;
  std::vector<plan::SettingT> settings;

  std::optional<LoraOptions> lora;
  /// Empty unless the config asks for TensorBoard events.
  std::string tensorBoardFolder;

  std::string hardware;
  Rates rates;
  /// Bytes for one rank.
  int64_t memoryLimit = 0, hostMemoryLimit = 0;
};

} // namespace zerocc

#endif // ZEROCC_COMPILER_OPTIONS_H
