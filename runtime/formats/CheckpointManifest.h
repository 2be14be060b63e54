// A checkpoint's manifest.json. docs/reference/formats.md describes the format.

#ifndef ZEROCC_RUNTIME_FORMATS_CHECKPOINTMANIFEST_H
#define ZEROCC_RUNTIME_FORMATS_CHECKPOINTMANIFEST_H

#include "kernels/Step.h"

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace zerocc::runtime {

/// Raise it when an older runtime would misread a checkpoint, and add a fixture to the tests.
constexpr int64_t kCheckpointVersion = 2;

constexpr const char *kManifestName = "manifest.json";

/// The lowest evaluation loss of a run so far.
struct BestEvaluation {
  int64_t step = 0;
  double loss = 0;
  /// The evaluations after it.
  int64_t age = 0;
  /// Its checkpoint was saved only for being the best, and goes when a better one comes.
  bool isUnscheduled = false;
};

struct Manifest {
  struct Tensor {
    std::vector<int64_t> shape;
    /// Empty for a frozen tensor.
    std::string optimizer;
    /// Of the values that training started from, as `InitialWeights::checksum` gives it.
    std::optional<uint64_t> checksum;
    /// Version 1 has only this hash of some of a frozen tensor's values.
    std::optional<uint64_t> sample;
  };
  using Tensors = std::map<std::string, Tensor>;
  using Settings = std::map<std::string, std::string>;

  /// A rank's file is its data and then its index, which `checksum` covers.
  struct Shard {
    uint64_t dataBytes = 0, indexBytes = 0, checksum = 0;
  };

  int64_t version = kCheckpointVersion;
  /// The steps that are done, and where in the data the next one starts.
  int64_t step = 0, epoch = 0, row = 0;
  /// The last step after which an evaluation ran to its end.
  int64_t evaluatedStep = 0;
  /// The fingerprint of the evaluation data; 0 if there was none, and in version 1.
  uint64_t evaluatedData = 0;
  std::optional<BestEvaluation> best;
  kernels::StepState state;
  bool dynamicLossScale = false;
  int64_t nonFiniteSteps = 0;
  /// Equal for two plans that lay out LoCo's errors alike.
  uint64_t feedbackLayout = 0;
  /// What a resuming run compares with its own.
  Settings settings;
  Tensors tensors;
  std::vector<Shard> shards;
};

std::string formatManifest(const Manifest &manifest);

/// Refuses a newer version, and any change to the text.
Manifest readManifest(const std::filesystem::path &path);

/// Ends the members of a JSON object with the checksum of all before it, and closes the object.
std::string sealManifest(std::string_view members);

[[noreturn]] void failDamagedCheckpoint(const std::filesystem::path &file,
                                        std::string_view problem);

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_FORMATS_CHECKPOINTMANIFEST_H
