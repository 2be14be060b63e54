// Turns the arguments of any handwritten kernel into a task on one stream.

#ifndef ZEROCC_KERNELS_CUDA_QUEUE_H
#define ZEROCC_KERNELS_CUDA_QUEUE_H

#include "kernels/cuda/FusedAttention.h"
#include "kernels/cuda/Launches.h"
#include "kernels/cuda/Matmul.h"

#include <optional>
#include <set>

namespace zerocc::kernels::cuda {

struct QueueOptions {
  /// Whether every task must give the same bits each time. Only cuDNN's gradient would not.
  bool reproducible = false;
  /// Is told once which kernels attention runs on, and why.
  std::function<void(const std::string &)> announce;

  /// Null if no matmul is to be timed. It must outlive the queue.
  MatmulChoices *matmulChoices = nullptr;
};

/// It must outlive its tasks.
class Queue {
public:
  explicit Queue(cudaStream_t stream, QueueOptions options = {})
      : stream(stream), options(std::move(options)),
        fusedAttention(stream, this->options.reproducible) {}

  /// `workspace` is for NVIDIA's libraries, which take a slower way if it is small.
  Task prepare(const MatmulArguments &args, Scratch workspace = {});
  Task prepare(const AttentionArguments &args, Scratch workspace = {});
  Task prepare(const AttentionGradArguments &args, Scratch workspace = {});

  Task prepare(const PartialNormArguments &args);

  template <typename Arguments>
  Task prepare(const Arguments &args) {
    return prepareLaunches(launchesFor(args));
  }

  /// Our own kernels, even where a library has one.
  Task prepareLaunches(Launches launches);

private:
  template <typename Arguments>
  Task prepareAttention(std::string_view name, const Arguments &args,
                        const AttentionArguments &forward, Scratch workspace);

  cudaStream_t stream;
  QueueOptions options;
  std::set<std::string> announced;
  FusedAttention fusedAttention;
  std::optional<Matmuls> matmuls;
  DeviceMemory normScratch;
};

/// Launches a one-dimensional grid. `parameters` points at each of the kernel's.
void launch(const void *entry, uint32_t blocks, uint32_t threads, void **parameters,
            size_t sharedBytes, cudaStream_t stream);

} // namespace zerocc::kernels::cuda

#endif // ZEROCC_KERNELS_CUDA_QUEUE_H
