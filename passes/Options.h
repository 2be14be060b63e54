// What shapes a step. Flags and the DeepSpeed config fill this in, and the pipelines, the passes
// and the planner all read it. OptionTable.cpp gives each member its name in `zerocc-opt`.

#ifndef ZEROCC_PASSES_OPTIONS_H
#define ZEROCC_PASSES_OPTIONS_H

#include "runtime/formats/Plan_generated.h"

#include <limits>
#include <optional>
#include <string>
#include <vector>

namespace zerocc {

constexpr int64_t kUnlimited = std::numeric_limits<int64_t>::max();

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
  /// The stacks of experts to adapt. With any, no `targets` is none.
  std::vector<std::string> stacks;
  /// An expert's gate and up matrices together have twice the rank.
  bool doublesFusedRank = false;
  /// The embeddings and heads, by their weights' names, whose rows for `tokens` are trained too.
  std::vector<std::string> tokenMatrices;
  std::vector<int64_t> tokens;
  /// DoRA: each output's length is trained apart from its direction.
  bool decomposed = false;
  /// The weights that are trained whole, as copies. An alias names a tied matrix as the head.
  std::vector<std::string> saved;
};

/// QLoRA.
struct FourBitOptions {
  bool fp4 = false;
  /// Double quantisation.
  bool nested = true;
  /// Weights that keep their type, as a pre-quantised folder has them.
  std::vector<std::string> spared;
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

struct StepOptions {
  int64_t worldSize = 1, accumulation = 1;
  /// The model is as PyTorch wrote it down, with its attention and its residuals yet to be found.
  bool exported = false;
  std::optional<LoraOptions> lora;
  std::optional<FourBitOptions> fourBit;
  /// The linear layers multiply in FP8.
  bool fp8 = false;

  /// The training type, the type in which gradients travel, and the one in which they add up.
  plan::DType type = plan::DType::F32, wireType = plan::DType::F32,
              accumulationType = plan::DType::F32;

  Optimizer optimizer = Optimizer::AdamW;
  /// An optimizer named in a config decays every tensor; Trainer's spares the `undecayed` ones.
  bool decayAll = false;
  /// 8-bit AdamW.
  bool smallMoments = false;

  /// Absent leaves the stage to the planner.
  std::optional<int> stage = 3;
  SizeBounds bounds;
  Extensions extensions;
  /// Absent recomputes as much as the memory limit demands.
  std::optional<bool> recompute;
  bool reproducible = false;
  /// The ranks that divide the experts among them. Absent, the compiler tries several, and the
  /// passes take 1.
  std::optional<int64_t> expertRanks;
  /// The chunks in which tokens travel to their experts; 0 chooses by the shapes.
  int64_t expertChunks = 0;
  /// The ranks that split each row among them. Absent, the compiler takes the fewest that fit, and
  /// the passes take 1.
  std::optional<int64_t> sequenceRanks;
  /// Row-wise ops run in tiles, and the planner may offload activations and gradients. The compiler
  /// sets it only for a job that does not fit without.
  bool longRows = false;
  /// 0 chooses by the shapes.
  int64_t tiles = 0;
  /// The GPU's, such as 90 for sm_90. 0 is any that zerocc runs on.
  int64_t architecture = 0;
  /// Attention on a GPU stays off cuDNN.
  bool tiledAttention = false;
  /// Plans as FSDP2 does, for comparison.
  bool fixedPolicy = false;
  /// Offloaded updates may overlap each other, which takes more buffers on the host too.
  bool overlapsUpdates = true;

  /// Bytes for one rank.
  int64_t memoryLimit = kUnlimited, hostMemoryLimit = kUnlimited;

  /// For shorter rows: the height of the loss's chunks, and the planner's settings, of the longest.
  int64_t chunkRows = 0;
  std::vector<int64_t> followed;

  /// Quantised gradients are summed in an order that depends on the nodes.
  bool addsInFixedOrder() const { return reproducible && !extensions.quantizedGradients; }
};

} // namespace zerocc

#endif // ZEROCC_PASSES_OPTIONS_H
