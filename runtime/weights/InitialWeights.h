#ifndef ZEROCC_RUNTIME_WEIGHTS_INITIALWEIGHTS_H
#define ZEROCC_RUNTIME_WEIGHTS_INITIALWEIGHTS_H

#include "runtime/exec/Arena.h"
#include "runtime/weights/Safetensors.h"

namespace zerocc::runtime {

/// Where each parameter of a plan starts from. Making it checks the files against the plan.
class InitialWeights {
public:
  /// `source` is a folder or an archive; with none, the model's parameters are random. An
  /// adapter's are random unless the plan names one to continue.
  InitialWeights(const plan::Plan &plan, const std::optional<std::filesystem::path> &source,
                 uint64_t seed);

  /// Fills this rank's shard of every bucket, reading no more than that, and zeroes the moments.
  /// With `frozenOnly`, the masters are left zero too, for a checkpoint to fill.
  void load(Arena &arena, int rank, bool frozenOnly = false) const;

  /// A parameter's values from element `first` on.
  void read(size_t parameter, int64_t first, std::span<float> values) const;

private:
  void match(const StoredTensors &tensors, bool adapter);

  const plan::Plan &plan;
  uint64_t seed;
  std::vector<std::optional<StoredTensor>> stored; // by parameter
};

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_WEIGHTS_INITIALWEIGHTS_H
