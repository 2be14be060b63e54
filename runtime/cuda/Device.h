// One GPU.

#ifndef ZEROCC_RUNTIME_CUDA_DEVICE_H
#define ZEROCC_RUNTIME_CUDA_DEVICE_H

#include "kernels/cpu/Workspace.h"
#include "kernels/cuda/Queue.h"
#include "runtime/Device.h"
#include "runtime/base/Error.h"
#include "runtime/cuda/Graphs.h"
#include "runtime/cuda/Heartbeat.h"
#include "runtime/cuda/HostCalls.h"
#include "runtime/cuda/TunedMatmuls.h"
#include "runtime/cuda/Watchdog.h"
#include "runtime/formats/Plan.h"
#include "runtime/launch/Vitals.h"

#include <deque>

namespace zerocc::runtime::cuda {

using kernels::cuda::Owned;

/// What a device needs of the communicator that joins it to other ranks.
class Peers {
public:
  virtual ~Peers() = default;

  /// Fails if a collective has. Any thread may ask.
  virtual void checkHealth() const = 0;
  /// Memory that peers reach directly; null if they cannot.
  virtual std::byte *allocateRegistered(size_t bytes) = 0;
};

/// Makes `gpu` the current one of the thread that constructs it, which must be the one to drive it.
class CudaDevice final : public Device {
public:
  /// `hostThreads` share each update on the host.
  CudaDevice(const plan::Plan &plan, int gpu, double timeoutSeconds, int hostThreads = 1,
             bool usesGraphs = true);

  std::byte *allocate(size_t bytes) override;
  std::byte *allocateForCollectives(size_t bytes) override;
  std::byte *allocatePinned(size_t bytes) override;
  size_t memoryBytes() const override;
  GpuTraits gpuTraits() const override;
  std::optional<Footprint> footprint() const override;
  Event createEvent(bool timed) override;
  Task prepare(Stream stream, const Work &work) override;
  Task capture(Task issue) override;
  Task named(const std::string &name, Task task) override;
  void finishPreparing() override { tunedMatmuls.save(); }
  bool hasReached(Event event) override;

  void copyNow(void *destination, const void *source, size_t bytes) override;
  void fillNow(void *destination, uint8_t value, size_t bytes) override;
  void await(Event event) override;
  double secondsBetween(Event first, Event last) override;

  //===--- For the communicator ---===//

  cudaStream_t handleOf(Stream stream) const { return streams.at(stream).get(); }

  /// Issues a copy between any two of device and pinned memory.
  void issueCopy(Stream stream, const CopyArguments &copy) const;

  /// Makes `task` end the process if it blocks while no rank advances for the time-out.
  Task watched(Task task);

  void join(Peers &others);
  /// Also destroys the graphs, which NCCL waits for before it destroys a communicator.
  void leavePeers();

private:
  using OwnedStream = Owned<cudaStream_t, cudaStreamDestroy>;

  struct EventState {
    Owned<cudaEvent_t, cudaEventDestroy> handle;
    bool isTimed;
  };

  void loadGeneratedKernels(std::string_view code);
  const EventState &stateOf(Event event) const { return events.at(static_cast<size_t>(event)); }
  cudaEvent_t handleOf(Event event) const { return stateOf(event).handle.get(); }
  PeerError timedOut() const;
  void checkPeers();

  Task taskFor(Stream stream, const LaunchArguments &args);
  Task taskFor(Stream stream, const ClearArguments &args);
  Task taskFor(Stream stream, const CopyArguments &args);
  Task taskFor(Stream stream, const HostCallArguments &args);
  Task taskFor(Stream stream, const HostUpdateArguments &args);
  Task taskFor(Stream stream, const RecordArguments &args);
  Task taskFor(Stream stream, const WaitArguments &args);
  Task taskFor(Stream stream, const kernels::Call &call);

  template <typename Arguments>
  Task taskFor(Stream stream, const Arguments &args) {
    return queues.at(stream).prepare(args);
  }

  const plan::Plan &plan;
  int gpu;
  double timeoutSeconds;
  std::mutex peersMutex; // against the watchdog's thread
  Peers *peers = nullptr;
  size_t freeAtStart = 0;

  int hostThreads;
  std::optional<kernels::cpu::Workspace> hostWorkspace; // made for the first update on the host
  HostCalls hostCalls;

  Owned<cudaLibrary_t, cudaLibraryUnload> library;
  std::vector<cudaKernel_t> generated;
  std::vector<OwnedStream> streams;
  OwnedStream sideStream; // for the calls that block
  TunedMatmuls tunedMatmuls;
  std::deque<kernels::cuda::Queue> queues;
  std::vector<EventState> events;
  std::vector<kernels::cuda::DeviceMemory> deviceMemory;
  std::vector<Owned<void *, cudaFreeHost>> pinnedMemory;

  Heartbeat heartbeat{[this](size_t bytes) { return allocatePinned(bytes); }};
  /// A lone rank has no peer to give up on. It reads pinned memory, and so must end before that.
  std::optional<Watchdog> watchdog;

  bool usesGraphs;
  Graphs graphs; // last, since they refer to all the rest
};

} // namespace zerocc::runtime::cuda

#endif // ZEROCC_RUNTIME_CUDA_DEVICE_H
