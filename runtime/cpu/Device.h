// One rank's share of the processor, as a device.

#ifndef ZEROCC_RUNTIME_CPU_DEVICE_H
#define ZEROCC_RUNTIME_CPU_DEVICE_H

#include "kernels/cpu/Calls.h"
#include "runtime/cpu/Backend.h"
#include "runtime/cpu/Streams.h"
#include "runtime/launch/SharedMemory.h"

namespace zerocc::runtime::cpu {

class CpuDevice final : public Device {
public:
  CpuDevice(const plan::Plan &plan, const GeneratedKernel *generated, int threads,
            std::optional<uint64_t> scramble);

  Streams &streams() { return queues; }

  std::byte *allocate(size_t bytes) override;
  std::byte *allocatePinned(size_t bytes) override { return allocate(bytes); }
  Event createEvent(bool timed) override { return queues.createEvent(); }
  Task prepare(Stream stream, const Work &work) override;

  void copyNow(void *destination, const void *source, size_t bytes) override;
  void fillNow(void *destination, uint8_t value, size_t bytes) override;
  bool hasReached(Event event) override { return queues.hasReached(event); }
  void await(Event event) override { queues.await(event); }
  double secondsBetween(Event first, Event last) override {
    return queues.secondsBetween(first, last);
  }

private:
  /// What runs when the stream reaches the work.
  Task body(const LaunchArguments &launch);
  Task body(const ClearArguments &clear);
  Task body(const CopyArguments &copy);
  Task body(const HostCallArguments &call);
  Task body(const HostUpdateArguments &onHost);
  Task body(const kernels::Call &call);
  template <typename Arguments>
  Task body(const Arguments &arguments);

  const plan::Plan &plan;
  const GeneratedKernel *generated;
  std::deque<Mapping> mappings;
  Streams queues;
  kernels::cpu::Workspace workspace;
  kernels::cpu::CallContext calls;
};

} // namespace zerocc::runtime::cpu

#endif // ZEROCC_RUNTIME_CPU_DEVICE_H
