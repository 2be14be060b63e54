// Matmuls through cuBLASLt.

#ifndef ZEROCC_KERNELS_CUDA_MATMUL_H
#define ZEROCC_KERNELS_CUDA_MATMUL_H

#include "kernels/Arguments.h"
#include "kernels/cuda/Api.h"

namespace zerocc::kernels::cuda {

/// The matmuls of one stream. Each has its workspace to itself, which makes it repeatable.
class Matmuls {
public:
  explicit Matmuls(cudaStream_t stream);
  ~Matmuls();

  /// Equal problems share one choice of algorithm. The output's type is float32 or the input's.
  /// The algorithm is one that makes do with `workspace`.
  Task prepare(const MatmulArguments &args, Scratch workspace);

private:
  struct Library;
  std::unique_ptr<Library> library;
  cudaStream_t stream;
};

} // namespace zerocc::kernels::cuda

#endif // ZEROCC_KERNELS_CUDA_MATMUL_H
