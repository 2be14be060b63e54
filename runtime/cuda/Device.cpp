// The GPU as a device: its memory, streams, events, copies and generated kernels.

#include "runtime/cuda/Device.h"

#include "kernels/cpu/Kernels.h"
#include "kernels/cuda/Calls.h"
#include "runtime/cuda/Affinity.h"
#include "runtime/cuda/Machine.h"

#include <nvtx3/nvToolsExt.h>

namespace zerocc::runtime::cuda {
namespace {

using kernels::cuda::check;

constexpr std::chrono::microseconds kPollInterval(100);

/// The blocks of a side stream must not queue behind those of a long matmul, or nothing overlaps.
/// Collectives come first of all, since other ranks wait for them.
int priorityOf(plan::StreamKind kind) {
  int least = 0, greatest = 0; // a lower number is more urgent
  check(cudaDeviceGetStreamPriorityRange(&least, &greatest), "read the priorities of streams");

  switch (kind) {
  case plan::StreamKind::Compute:
    return least;
  case plan::StreamKind::Collectives:
    return greatest;
  case plan::StreamKind::CopiesIn:
  case plan::StreamKind::CopiesOut:
  case plan::StreamKind::Host:
    return std::max(least - 1, greatest);
  }
  return least;
}

cudaStream_t createStream(plan::StreamKind kind) {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, priorityOf(kind)),
        "create a stream");
  return stream;
}

} // namespace

CudaDevice::CudaDevice(const plan::Plan &plan, int gpu, double timeoutSeconds, int hostThreads,
                       bool usesGraphs)
    : plan(plan), gpu(gpu), timeoutSeconds(timeoutSeconds), hostThreads(hostThreads),
      tunedMatmuls(describeGpu(gpu).name), usesGraphs(usesGraphs) {
  check(cudaSetDevice(gpu), fmt::format("open GPU {}", gpu));
  freeAtStart = measureMemory().free;
  if (std::string_view code = codeFor(plan, gpu); !code.empty())
    loadGeneratedKernels(code);

  kernels::cuda::QueueOptions options{.reproducible =
                                          plan.training() && plan.training()->reproducible()};
  options.matmulChoices = &tunedMatmuls.choices;
  for (plan::StreamKind kind : plan::items(plan.streams()))
    queues.emplace_back(streams.emplace_back(createStream(kind)).get(), options);
  sideStream.reset(createStream(plan::StreamKind::Compute));

  if (plan.world_size() > 1) {
    // The issuing thread is then stuck in a library, so nothing can be thrown to it.
    auto exitIfPeersFailed = [this] {
      try {
        checkPeers();
      } catch (const Error &error) {
        exitWith(error);
      }
    };
    watchdog.emplace(
        timeoutSeconds, [this] { exitWith(timedOut()); }, exitIfPeersFailed,
        [this](double lap) { return heartbeat.hasAdvanced(lap); });
  }
}

void CudaDevice::loadGeneratedKernels(std::string_view code) {
  // The plan aligns its bytes only to 4, less than an ELF image needs. CUDA keeps its own copy.
  std::vector<uint8_t> image(code.begin(), code.end());
  cudaLibrary_t handle = nullptr;
  check(cudaLibraryLoadData(&handle, image.data(), nullptr, nullptr, 0, nullptr, nullptr, 0),
        fmt::format("load the kernels for sm_{}", gpuTraits().architecture));
  library.reset(handle);
  for (const plan::Kernel *kernel : plan::items(plan.kernels())) {
    std::string name(plan::text(kernel->name())), action = fmt::format("load kernel '{}'", name);
    check(cudaLibraryGetKernel(&generated.emplace_back(), handle, name.c_str()), action);
    // Loading is lazy. This brings it, and its errors, out of the first step.
    cudaFuncAttributes attributes = {};
    check(cudaFuncGetAttributes(&attributes, generated.back()), action);
  }
}

std::byte *CudaDevice::allocate(size_t bytes) {
  return static_cast<std::byte *>(
      deviceMemory.emplace_back(kernels::cuda::allocateOnDevice(bytes)).get());
}

std::byte *CudaDevice::allocateForCollectives(size_t bytes) {
  std::byte *registered = peers ? peers->allocateRegistered(bytes) : nullptr;
  return registered ? registered : allocate(bytes);
}

std::byte *CudaDevice::allocatePinned(size_t bytes) {
  NearDevice near(pciFolderOf(gpu));
  void *memory = nullptr;
  check(cudaHostAlloc(&memory, bytes, cudaHostAllocDefault),
        fmt::format("pin {} bytes of host memory", bytes));
  return static_cast<std::byte *>(pinnedMemory.emplace_back(memory).get());
}

size_t CudaDevice::memoryBytes() const { return measureMemory().total; }

GpuTraits CudaDevice::gpuTraits() const { return describeGpu(gpu).traits; }

std::optional<Footprint> CudaDevice::footprint() const {
  // Another program may have given memory back.
  return Footprint{freeAtStart - std::min(measureMemory().free, freeAtStart), kReserveBytes};
}

Event CudaDevice::createEvent(bool timed) {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, timed ? cudaEventDefault : cudaEventDisableTiming),
        "create an event");
  events.push_back({Owned<cudaEvent_t, cudaEventDestroy>(event), timed});
  return static_cast<Event>(events.size() - 1);
}

Task CudaDevice::prepare(Stream stream, const Work &work) {
  return watched(std::visit([&](const auto &args) { return taskFor(stream, args); }, work));
}

Task CudaDevice::capture(Task issue) {
  return usesGraphs ? watched(graphs.prepare(handleOf(0), std::move(issue))) : issue;
}

Task CudaDevice::named(const std::string &name, Task task) {
  return [name, task = std::move(task)] {
    nvtxRangePushA(name.c_str());
    task();
    nvtxRangePop();
  };
}

void CudaDevice::join(Peers &others) {
  std::lock_guard lock(peersMutex);
  peers = &others;
}

void CudaDevice::leavePeers() {
  graphs.clear();
  std::lock_guard lock(peersMutex);
  peers = nullptr;
}

void CudaDevice::checkPeers() {
  std::lock_guard lock(peersMutex);
  if (peers)
    peers->checkHealth();
}

Task CudaDevice::watched(Task task) {
  if (!watchdog)
    return task;
  return [this, task = std::move(task)] {
    Watchdog::Call call(*watchdog);
    Waiting waiting;
    task();
  };
}

Task CudaDevice::taskFor(Stream stream, const LaunchArguments &args) {
  // A task is copied, so the addresses of its parameters have to live outside it.
  struct Parameters {
    std::vector<void *> values, addresses;
  };
  auto parameters = std::make_shared<Parameters>(Parameters{args.buffers, {}});
  for (void *&value : parameters->values)
    parameters->addresses.push_back(static_cast<void *>(&value));
  const plan::Kernel &kernel = *plan.kernels()->Get(args.kernel);
  return [entry = generated.at(args.kernel), blocks = kernel.blocks(), threads = kernel.threads(),
          parameters, handle = handleOf(stream)] {
    kernels::cuda::launch(entry, blocks, threads, parameters->addresses.data(), 0, handle);
  };
}

Task CudaDevice::taskFor(Stream stream, const ClearArguments &args) {
  return [args, handle = handleOf(stream)] {
    if (args.bytes > 0)
      check(cudaMemsetAsync(args.destination, 0, args.bytes, handle), "clear memory");
  };
}

Task CudaDevice::taskFor(Stream stream, const CopyArguments &args) {
  return [this, stream, args] { issueCopy(stream, args); };
}

Task CudaDevice::taskFor(Stream stream, const HostCallArguments &args) {
  return hostCalls.prepare(handleOf(stream), args.body);
}

Task CudaDevice::taskFor(Stream stream, const HostUpdateArguments &args) {
  kernels::cpu::Workspace &workspace =
      hostWorkspace ? *hostWorkspace : hostWorkspace.emplace(hostThreads);
  return hostCalls.prepare(handleOf(stream),
                           [&workspace, args] { kernels::cpu::run(workspace, args.update); });
}

Task CudaDevice::taskFor(Stream stream, const RecordArguments &args) {
  return [this, event = handleOf(args.event), isTimed = stateOf(args.event).isTimed,
          handle = handleOf(stream)] {
    // A capture turns an ordinary record into a mere edge, which leaves no time to read.
    unsigned flags =
        isTimed && graphs.isCapturing() ? cudaEventRecordExternal : cudaEventRecordDefault;
    check(cudaEventRecordWithFlags(event, handle, flags), "record an event");
  };
}

Task CudaDevice::taskFor(Stream stream, const WaitArguments &args) {
  return [event = handleOf(args.event), handle = handleOf(stream)] {
    check(cudaStreamWaitEvent(handle, event, cudaEventWaitDefault), "make a stream wait");
  };
}

Task CudaDevice::taskFor(Stream stream, const kernels::Call &call) {
  Task task = kernels::cuda::prepare(queues.at(stream), call);
  if (!watchdog)
    return task;
  return heartbeat.around(std::move(task), kernels::findCall(call.kernel)->work(call),
                          handleOf(stream));
}

void CudaDevice::issueCopy(Stream stream, const CopyArguments &copy) const {
  if (copy.bytes > 0 && copy.source != copy.destination)
    check(cudaMemcpyAsync(copy.destination, copy.source, copy.bytes, cudaMemcpyDefault,
                          handleOf(stream)),
          "copy memory");
}

// A plain cudaMemcpy from pageable memory may return before its bytes have arrived.
void CudaDevice::copyNow(void *destination, const void *source, size_t bytes) {
  if (bytes == 0)
    return;
  check(cudaMemcpyAsync(destination, source, bytes, cudaMemcpyDefault, sideStream.get()),
        "copy memory");
  check(cudaStreamSynchronize(sideStream.get()), "copy memory");
}

void CudaDevice::fillNow(void *destination, uint8_t value, size_t bytes) {
  if (bytes == 0)
    return;
  check(cudaMemsetAsync(destination, value, bytes, sideStream.get()), "fill memory");
  check(cudaStreamSynchronize(sideStream.get()), "fill memory");
}

bool CudaDevice::hasReached(Event event) {
  cudaError_t status = cudaEventQuery(handleOf(event));
  // After the query, so that an event never counts as reached past a call that failed.
  hostCalls.rethrowFailure();
  if (status == cudaErrorNotReady)
    return false;
  check(status, "run the work on the GPU");
  return true;
}

void CudaDevice::await(Event event) {
  auto last = std::chrono::steady_clock::now();
  Waiting waiting;
  Stall stall;
  for (uint64_t seen = 0; !hasReached(event);) {
    checkPeers();
    auto before = std::exchange(last, std::chrono::steady_clock::now());
    uint64_t earlier = std::exchange(seen, watchdog ? watchdog->advances() : 0);
    if (watchdog && seen == earlier)
      stall.add(std::chrono::duration<double>(last - before).count());
    else
      stall = Stall();

    if (stall.seconds() > timeoutSeconds)
      throw timedOut();
    std::this_thread::sleep_for(kPollInterval);
  }
}

double CudaDevice::secondsBetween(Event first, Event last) {
  float milliseconds = 0;
  check(cudaEventElapsedTime(&milliseconds, handleOf(first), handleOf(last)), "time a step");
  return milliseconds / 1000.0;
}

PeerError CudaDevice::timedOut() const {
  return {
      Activity::TimedOut,
      fmt::format("GPU {} has waited {} seconds for its peers; run with NCCL_DEBUG=INFO to find "
                  "the silent one, or raise --timeout",
                  gpu, timeoutSeconds)};
}

} // namespace zerocc::runtime::cuda
