// Errors and ownership for calls into NVIDIA's libraries.

#ifndef ZEROCC_KERNELS_CUDA_API_H
#define ZEROCC_KERNELS_CUDA_API_H

#include "kernels/Error.h"

#include <cuda_runtime_api.h>

#include <exception>
#include <functional>
#include <memory>

namespace zerocc::kernels::cuda {

/// Each call issues prepared work to its stream once more.
using Task = std::function<void()>;

/// `action` completes "CUDA failed to ...".
inline void check(cudaError_t status, std::string_view action) {
  if (status != cudaSuccess)
    fail("CUDA failed to {}: {}", action, cudaGetErrorString(status));
}

template <auto Destroy>
struct DestroyUnlessFailing {
  /// Most of these functions wait for the GPU, which after a failure may wait for a dead peer for
  /// ever. The process is about to exit, and the driver then frees everything.
  template <typename T>
  void operator()(T *handle) const {
    if (std::uncaught_exceptions() == 0)
      Destroy(handle);
  }
};

template <typename Handle, auto Destroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, DestroyUnlessFailing<Destroy>>;

using DeviceMemory = Owned<void *, cudaFree>;

inline DeviceMemory allocateOnDevice(size_t bytes) {
  void *memory = nullptr;
  check(cudaMalloc(&memory, bytes), fmt::format("allocate {} bytes on the GPU", bytes));
  return DeviceMemory(memory);
}

} // namespace zerocc::kernels::cuda

#endif // ZEROCC_KERNELS_CUDA_API_H
