// Tells a GPU that computes from one that waits, inside a graph that may run for hours.

#ifndef ZEROCC_RUNTIME_CUDA_HEARTBEAT_H
#define ZEROCC_RUNTIME_CUDA_HEARTBEAT_H

#include "kernels/Work.h"
#include "kernels/cuda/Queue.h"

#include <atomic>

namespace zerocc::runtime::cuda {

class Heartbeat {
public:
  /// Gives pinned memory that outlives the tasks. It is not called for a plan with little work.
  using Allocate = std::function<std::byte *(size_t)>;

  explicit Heartbeat(Allocate allocatePinned) : allocatePinned(std::move(allocatePinned)) {}

  /// Puts beats around `task` if it and those before it, in the order of this call, are long
  /// enough.
  kernels::cuda::Task around(kernels::cuda::Task task, const kernels::Work &work,
                             cudaStream_t stream);

  /// Whether there was a beat in the `lap` seconds since the last call, or the GPU is in a task
  /// that is not overdue. One thread may ask while another prepares.
  bool hasAdvanced(double lap);

private:
  Allocate allocatePinned;
  double secondsSinceBeat = 0;
  std::atomic<uint64_t *> latest = nullptr;

  uint32_t seen = 0;
  double sinceSeen = 0;
};

} // namespace zerocc::runtime::cuda

#endif // ZEROCC_RUNTIME_CUDA_HEARTBEAT_H
