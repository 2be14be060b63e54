// The state behind the stand-ins for the CUDA runtime, cuBLASLt and NCCL. They implement the calls
// that zerocc makes, as NVIDIA's headers declare and describe them, on host memory and at once.
// Graphs are only recorded; see Trace.h.

#ifndef ZEROCC_TEST_CUDA_FAKE_MACHINE_H
#define ZEROCC_TEST_CUDA_FAKE_MACHINE_H

#include "test/cuda/Emulator.h"

#include <cuda_runtime_api.h>
#include <nccl.h>

#include <map>
#include <string>
#include <vector>

namespace zerocc::fake {

struct Gpu {
  int major = 9, minor = 0;
  size_t freeBytes = size_t{79} << 30;
};

/// Only these wait, for the test to run them.
struct HostCall {
  cudaStream_t stream;
  cudaHostFn_t function;
  void *data;
};

struct Machine {
  // Set by tests.
  int driverVersion = CUDART_VERSION;
  std::vector<Gpu> gpus = std::vector<Gpu>(8);
  cudaError_t eventStatus = cudaSuccess;
  ncclResult_t asyncError = ncclSuccess;
  std::string ncclWarning;
  kernels::cuda::Order order = kernels::cuda::Order::Ascending;
  std::map<std::string, kernels::cuda::EmulatedEntry> cubinKernels;
  std::map<std::string, size_t> bufferCounts; // of those kernels, for a trace
  cudaError_t captureStatus = cudaSuccess;
  /// How long each of the algorithms that cuBLASLt offers takes. One of 0 refuses to run.
  std::vector<float> matmulMilliseconds = {250};

  // Read by tests.
  char loadedImage = 0; // its first byte
  std::vector<std::pair<cudaStream_t, cudaEvent_t>> records, waits;
  std::vector<HostCall> hostCalls;
  std::vector<int> priorities; // of each stream, in the order of their making
  std::map<const void *, size_t> sharedLimits;
  std::vector<size_t> matmulAlgorithms; // of each matmul that has run
  bool accumulatedFast = false;         // the last of them
  int cutlassLaunches = 0;
};

inline Machine machine;

} // namespace zerocc::fake

#endif // ZEROCC_TEST_CUDA_FAKE_MACHINE_H
