// Captures sections as CUDA graphs, and replays them.

#include "runtime/cuda/Graphs.h"

#include "runtime/base/Error.h"

namespace zerocc::runtime::cuda {

using kernels::cuda::check;

Task Graphs::prepare(cudaStream_t origin, Task issue) {
  return [this, origin, issue = std::move(issue), &graph = graphs.emplace_back()] {
    if (graph) {
      check(cudaGraphLaunch(graph.get(), origin), "launch a graph");
      return;
    }
    issue();
    try {
      graph = capture(origin, issue);
    } catch (const std::runtime_error &error) {
      fail("{}; this came of making a CUDA graph, so try --cuda_graphs false", error.what());
    }
  };
}

Graphs::Executable Graphs::capture(cudaStream_t origin, const Task &issue) {
  // The global mode would also forbid NCCL's own threads to allocate.
  check(cudaStreamBeginCapture(origin, cudaStreamCaptureModeThreadLocal), "begin a capture");
  capturing = true;
  issue();
  capturing = false;
  cudaGraph_t captured = nullptr;
  check(cudaStreamEndCapture(origin, &captured), "end a capture");
  kernels::cuda::Owned<cudaGraph_t, cudaGraphDestroy> description(captured);

  // Without the flag, collectives would lose their stream's priority.
  cudaGraphExec_t handle = nullptr;
  check(cudaGraphInstantiate(&handle, captured, cudaGraphInstantiateFlagUseNodePriority),
        "instantiate a graph");
  Executable executable(handle);
  check(cudaGraphUpload(handle, origin), "upload a graph");
  return executable;
}

} // namespace zerocc::runtime::cuda
