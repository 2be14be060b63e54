// Keeps the choices of matmul algorithms between runs, so that each problem is timed once.

#ifndef ZEROCC_RUNTIME_CUDA_TUNEDMATMULS_H
#define ZEROCC_RUNTIME_CUDA_TUNEDMATMULS_H

#include "kernels/cuda/Matmul.h"

#include <filesystem>
#include <optional>

namespace zerocc::runtime::cuda {

/// A file in the user's cache for each model of GPU. Losing it costs only time, so no failure to
/// read or write it stops a run.
class TunedMatmuls {
public:
  explicit TunedMatmuls(std::string gpuName);

  /// Writes the choices if they have changed, with any that another run has added meanwhile.
  void save();

  kernels::cuda::MatmulChoices choices;

private:
  kernels::cuda::MatmulChoices read() const;

  std::optional<std::filesystem::path> file;
  kernels::cuda::MatmulChoices saved;
};

} // namespace zerocc::runtime::cuda

#endif // ZEROCC_RUNTIME_CUDA_TUNEDMATMULS_H
