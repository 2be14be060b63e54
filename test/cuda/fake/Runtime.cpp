#include "test/cuda/fake/Machine.h"
#include "test/cuda/fake/Trace.h"

#include <cstdlib>
#include <cstring>
#include <mutex>
#include <set>

using zerocc::fake::machine;
using zerocc::fake::record;

namespace {

thread_local int currentGpu = 0;

// Some tests run their ranks as threads, which share the machine.
std::mutex mutex;

// For a trace.
std::map<const void *, std::string> kernelNames;
std::set<cudaEvent_t> unqueried;

template <typename T, typename Value>
cudaError_t give(T *result, Value value) {
  *result = value;
  return cudaSuccess;
}

template <typename T>
cudaError_t create(T **result, size_t bytes = 1) {
  constexpr size_t kAlignment = 256;
  return give(result, static_cast<T *>(std::aligned_alloc(kAlignment, (bytes | 255U) + 1)));
}

cudaError_t destroy(void *object, const char *call = __builtin_FUNCTION()) {
  record({{"handle", object}}, call);
  std::free(object);
  return cudaSuccess;
}

} // namespace

const char *cudaGetErrorString(cudaError_t) { return "a fake error"; }
cudaError_t cudaGetLastError() { return cudaSuccess; }
cudaError_t cudaDriverGetVersion(int *version) { return give(version, machine.driverVersion); }

cudaError_t cudaGetDeviceCount(int *count) {
  return machine.gpus.empty() ? cudaErrorNoDevice : give(count, machine.gpus.size());
}

cudaError_t cudaSetDevice(int gpu) {
  record({{"gpu", gpu}});
  return gpu < std::ssize(machine.gpus) ? give(&currentGpu, gpu) : cudaErrorInvalidDevice;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp *properties, int gpu) {
  const zerocc::fake::Gpu &described = machine.gpus.at(gpu);
  return give(properties, cudaDeviceProp{.name = "Fake",
                                         .major = described.major,
                                         .minor = described.minor,
                                         .multiProcessorCount = 132});
}

cudaError_t cudaGetDevice(int *gpu) { return give(gpu, currentGpu); }

cudaError_t cudaDeviceGetAttribute(int *value, cudaDeviceAttr attribute, int gpu) {
  cudaDeviceProp properties;
  cudaGetDeviceProperties(&properties, gpu);
  switch (attribute) {
  case cudaDevAttrComputeCapabilityMajor:
    return give(value, properties.major);
  case cudaDevAttrComputeCapabilityMinor:
    return give(value, properties.minor);
  case cudaDevAttrMultiProcessorCount:
    return give(value, properties.multiProcessorCount);
  default:
    return cudaErrorInvalidValue;
  }
}

cudaError_t cudaDeviceGetPCIBusId(char *id, int length, int gpu) {
  record({{"gpu", gpu}});
  std::snprintf(id, length, "FFFF:%02X:00.0", 0xA0 + gpu);
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t *free, size_t *total) {
  record();
  *total = size_t{80} << 30;
  return give(free, machine.gpus.at(currentGpu).freeBytes);
}

//===--- Memory ---===//

cudaError_t cudaMalloc(void **memory, size_t bytes) {
  size_t &free = machine.gpus.at(currentGpu).freeBytes;
  if (bytes > free)
    return cudaErrorMemoryAllocation;
  free -= bytes;
  create(memory, bytes);
  record({{"handle", *memory}, {"bytes", bytes}});
  return cudaSuccess;
}

cudaError_t cudaHostAlloc(void **memory, size_t bytes, unsigned) {
  create(memory, bytes);
  std::memset(*memory, 0, bytes);
  record({{"handle", *memory}, {"bytes", bytes}});
  return cudaSuccess;
}

cudaError_t cudaFree(void *memory) { return destroy(memory); }
cudaError_t cudaFreeHost(void *memory) { return destroy(memory); }

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes, cudaMemcpyKind,
                            cudaStream_t stream) {
  if (!record({{"stream", stream}, {"to", to}, {"from", from}, {"bytes", bytes}}))
    std::memcpy(to, from, bytes);
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void *to, int value, size_t bytes, cudaStream_t stream) {
  if (!record({{"stream", stream}, {"to", to}, {"bytes", bytes}}))
    std::memset(to, value, bytes);
  return cudaSuccess;
}

//===--- Streams and events ---===//

cudaError_t cudaDeviceGetStreamPriorityRange(int *least, int *greatest) {
  *least = 0;
  return give(greatest, -5);
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t *stream, unsigned, int priority) {
  std::lock_guard lock(mutex);
  record();
  machine.priorities.push_back(priority);
  return create(stream);
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) { return destroy(stream); }
cudaError_t cudaStreamSynchronize(cudaStream_t) {
  record();
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned) {
  record();
  return create(event);
}

cudaError_t cudaEventDestroy(cudaEvent_t event) { return destroy(event); }
cudaError_t cudaEventQuery(cudaEvent_t event) {
  std::lock_guard lock(mutex);
  // In a trace the GPU lags: it reaches an event only for a host that asks twice.
  bool lags = unqueried.erase(event) > 0;
  record({{"event", event}, {"reached", !lags}});
  return lags ? cudaErrorNotReady : machine.eventStatus;
}

cudaError_t cudaEventElapsedTime(float *ms, cudaEvent_t first, cudaEvent_t last) {
  record({{"first", first}, {"last", last}});
  const std::vector<size_t> &ran = machine.matmulAlgorithms;
  return give(ms, machine.matmulMilliseconds.at(ran.empty() ? 0 : ran.back()));
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned flags) {
  std::lock_guard lock(mutex);
  if (record({{"stream", stream}, {"event", event}, {"external", flags}}))
    unqueried.insert(event);
  machine.records.emplace_back(stream, event);
  return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned) {
  std::lock_guard lock(mutex);
  record({{"stream", stream}, {"event", event}});
  machine.waits.emplace_back(stream, event);
  return cudaSuccess;
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void *data) {
  std::lock_guard lock(mutex);
  record({{"stream", stream}, {"data", data}});
  machine.hostCalls.push_back({stream, function, data});
  return cudaSuccess;
}

//===--- Graphs ---===//

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode) {
  record({{"stream", stream}});
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *graph) {
  if (machine.captureStatus != cudaSuccess)
    return machine.captureStatus;
  create(graph);
  record({{"stream", stream}, {"handle", *graph}});
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t *executable, cudaGraph_t graph,
                                 unsigned long long) {
  create(executable);
  record({{"handle", *executable}, {"graph", graph}});
  return cudaSuccess;
}

cudaError_t cudaGraphUpload(cudaGraphExec_t, cudaStream_t) {
  record();
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graph, cudaStream_t stream) {
  return record({{"stream", stream}, {"graph", graph}}) ? cudaSuccess : cudaErrorNotSupported;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return destroy(graph); }
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graph) { return destroy(graph); }

//===--- Kernels ---===//

cudaError_t cudaLibraryLoadData(cudaLibrary_t *library, const void *code, cudaJitOption *, void **,
                                unsigned, cudaLibraryOption *, void **, unsigned) {
  std::lock_guard lock(mutex);
  machine.loadedImage = *static_cast<const char *>(code);
  return create(library);
}

cudaError_t cudaLibraryUnload(cudaLibrary_t library) { return destroy(library); }

cudaError_t cudaLibraryGetKernel(cudaKernel_t *kernel, cudaLibrary_t, const char *name) {
  if (!machine.cubinKernels.contains(name))
    return cudaErrorSymbolNotFound;
  if (record()) {
    create(kernel);
    kernelNames[*kernel] = name;
    return cudaSuccess;
  }
  return give(kernel, reinterpret_cast<cudaKernel_t>(machine.cubinKernels[name]));
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes *attributes, const void *) {
  return give(attributes, cudaFuncAttributes{});
}

cudaError_t cudaFuncSetAttribute(const void *entry, cudaFuncAttribute attribute, int value) {
  if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize)
    return cudaErrorInvalidValue;
  std::lock_guard lock(mutex);
  return give(&machine.sharedLimits[entry], value);
}

cudaError_t cudaLaunchKernel(const void *entry, dim3 blocks, dim3 threads, void **parameters,
                             size_t sharedBytes, cudaStream_t stream) {
  std::lock_guard lock(mutex);
  size_t limit = machine.sharedLimits.try_emplace(entry, size_t{48} << 10).first->second;
  if (blocks.x == 0 || threads.x == 0 || sharedBytes > limit)
    return cudaErrorInvalidValue;
  std::vector<uint64_t> buffers; // a handwritten kernel takes one opaque struct
  if (kernelNames.contains(entry))
    for (size_t index = 0; index < machine.bufferCounts[kernelNames[entry]]; ++index)
      buffers.push_back(*static_cast<uint64_t *>(parameters[index]));
  if (record({{"stream", stream}, {"kernel", entry}, {"blocks", blocks.x}, {"buffers", buffers}}))
    return cudaSuccess;
  zerocc::kernels::cuda::emulate(entry, static_cast<int>(blocks.x), static_cast<int>(threads.x),
                                 parameters, sharedBytes, machine.order);
  return cudaSuccess;
}
