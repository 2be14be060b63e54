// Matmuls through cuBLASLt.

#ifndef ZEROCC_KERNELS_CUDA_MATMUL_H
#define ZEROCC_KERNELS_CUDA_MATMUL_H

#include "kernels/Float8Arguments.h"
#include "kernels/cuda/Api.h"

#include <map>

namespace zerocc::kernels::cuda {

/// For each problem that has been timed on one model of GPU, the place of the fastest algorithm in
/// cuBLASLt's own ranking.
using MatmulChoices = std::map<std::string, int64_t>;

/// The matmuls of one stream. Each has its workspace to itself, which makes it repeatable.
class Matmuls {
public:
  /// With `choices`, it times the best few algorithms for a problem that is not among them, and
  /// adds it. Without, it takes the first, which is the same in every run.
  explicit Matmuls(cudaStream_t stream, MatmulChoices *choices = nullptr);
  ~Matmuls();

  /// Equal problems share one choice of algorithm. The output's type is float32 or the input's.
  /// The algorithm is one that makes do with `workspace`. Timing overwrites the output.
  Task prepare(const MatmulArguments &args, Scratch workspace);

  /// Likewise, on a GPU that has FP8.
  Task prepare(const ScaledMatmulArguments &args, Scratch workspace);

private:
  struct Library;
  std::unique_ptr<Library> library;
};

} // namespace zerocc::kernels::cuda

#endif // ZEROCC_KERNELS_CUDA_MATMUL_H
