// Lets work on the host take its turn in a CUDA stream.

#ifndef ZEROCC_RUNTIME_CUDA_HOSTCALLS_H
#define ZEROCC_RUNTIME_CUDA_HOSTCALLS_H

#include "runtime/Device.h"

#include <cuda_runtime_api.h>

#include <deque>
#include <exception>
#include <mutex>

namespace zerocc::runtime::cuda {

/// Functions that streams run on a thread of the driver's, and wait for. None may call CUDA.
class HostCalls {
public:
  Task prepare(cudaStream_t stream, std::function<void()> body);

  /// Throws what the first call to fail threw. No call runs after that one.
  void rethrowFailure() const;

private:
  struct Call {
    HostCalls &owner;
    std::function<void()> body;
  };

  static void CUDART_CB run(void *call);

  std::deque<Call> calls;
  mutable std::mutex mutex; // guards `failure`
  std::exception_ptr failure;
};

} // namespace zerocc::runtime::cuda

#endif // ZEROCC_RUNTIME_CUDA_HOSTCALLS_H
