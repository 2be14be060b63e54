// Turns the arguments of any handwritten kernel into a task on one stream.

#ifndef ZEROCC_KERNELS_CUDA_QUEUE_H
#define ZEROCC_KERNELS_CUDA_QUEUE_H

#include "kernels/cuda/FusedAttention.h"
#include "kernels/cuda/Launches.h"
#include "kernels/cuda/Matmul.h"

#include <optional>

namespace zerocc::kernels::cuda {

struct QueueOptions {
  /// Whether every task must give the same bits each time. Only cuDNN's gradient would not.
  bool reproducible = false;

  /// Null if no matmul is to be timed. It must outlive the queue.
  MatmulChoices *matmulChoices = nullptr;
};

/// It must outlive its tasks.
class Queue {
public:
  explicit Queue(cudaStream_t stream, QueueOptions options = {})
      : stream(stream), options(options), fusedAttention(stream, this->options.reproducible) {}

  /// `workspace` is for NVIDIA's libraries, which take a slower way if it is small.
  Task prepare(const MatmulArguments &args, Scratch workspace = {});

  /// It is an error if the current GPU has no FP8.
  Task prepare(const ScaledMatmulArguments &args, Scratch workspace = {});

  /// By CUTLASS if that suits the problem and the current GPU, and else by our own kernels.
  Task prepare(const GroupedMatmulArguments &args);

  /// By our own kernels.
  Task prepare(const AttentionArguments &args);
  Task prepare(const AttentionGradArguments &args);

  /// Either pass of attention. It is an error if cuDNN refuses.
  template <typename Arguments>
  Task prepareOnCudnn(const Arguments &args, Scratch workspace) {
    return fusedAttention.prepare(args, workspace);
  }

  Task prepare(const PartialNormArguments &args);

  template <typename Arguments>
  Task prepare(const Arguments &args) {
    return prepareLaunches(launchesFor(args));
  }

  /// Our own kernels, even where a library has one.
  Task prepareLaunches(Launches launches);

private:
  Matmuls &startedMatmuls();

  template <typename Arguments>
  Task prepareTiled(const Arguments &args, const AttentionArguments &shape);

  cudaStream_t stream;
  QueueOptions options;
  FusedAttention fusedAttention;
  std::optional<Matmuls> matmuls;
  DeviceMemory normScratch, descents;
};

/// Whether the current GPU multiplies in FP8.
bool hasFp8();

/// Loads the kernels. The task issues them in order.
Task taskOf(Launches launches, cudaStream_t stream);

/// Launches a one-dimensional grid. `parameters` points at each of the kernel's.
void launch(const void *entry, uint32_t blocks, uint32_t threads, void **parameters,
            size_t sharedBytes, cudaStream_t stream);

} // namespace zerocc::kernels::cuda

#endif // ZEROCC_KERNELS_CUDA_QUEUE_H
