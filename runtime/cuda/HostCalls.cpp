// Runs host functions for CUDA streams, and keeps a failure to throw later.

#include "runtime/cuda/HostCalls.h"

#include "kernels/cuda/Api.h"

namespace zerocc::runtime::cuda {

Task HostCalls::prepare(cudaStream_t stream, std::function<void()> body) {
  return [stream, call = &calls.emplace_back(Call{*this, std::move(body)})] {
    kernels::cuda::check(cudaLaunchHostFunc(stream, run, call), "queue work for the host");
  };
}

void HostCalls::rethrowFailure() const {
  std::lock_guard lock(mutex);
  if (failure)
    std::rethrow_exception(failure);
}

void HostCalls::run(void *call) {
  auto &[owner, body] = *static_cast<Call *>(call);
  // An exception must not unwind into the driver.
  try {
    owner.rethrowFailure();
    body();
  } catch (...) {
    std::lock_guard lock(owner.mutex);
    owner.failure = std::current_exception();
  }
}

} // namespace zerocc::runtime::cuda
