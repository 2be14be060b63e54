// The CPU as a device: its memory, copies, fills and kernels.

#include "runtime/cpu/Device.h"

#include "kernels/Decide.h"
#include "kernels/cpu/Kernels.h"

#include <cstring>

namespace zerocc::runtime::cpu {
namespace {

/// Less than this is quicker to copy or clear than to hand to another thread.
constexpr int64_t kBytesPerRange = int64_t{1} << 20;
/// More ranges than threads even out a thread that starts late.
constexpr int64_t kRangesPerThread = 4;

} // namespace

CpuDevice::CpuDevice(const plan::Plan &plan, const GeneratedKernel *generated, int threads,
                     std::optional<uint64_t> scramble)
    : plan(plan), generated(generated), queues(plan::streamCount(plan), scramble),
      workspace(threads), calls(workspace, plan.training() && plan.training()->reproducible()) {}

std::byte *CpuDevice::allocate(size_t bytes) {
  return mappings.emplace_back(bytes, Mapping::Sharing::Private).data();
}

void CpuDevice::copyNow(void *destination, const void *source, size_t bytes) {
  workspace.pool().parallelForRanges(bytes, kBytesPerRange, [&](int64_t begin, int64_t end, int) {
    std::memcpy(static_cast<char *>(destination) + begin, static_cast<const char *>(source) + begin,
                end - begin);
  });
}

void CpuDevice::fillNow(void *destination, uint8_t value, size_t bytes) {
  workspace.pool().parallelForRanges(bytes, kBytesPerRange, [&](int64_t begin, int64_t end, int) {
    std::memset(static_cast<char *>(destination) + begin, value, end - begin);
  });
}

Task CpuDevice::body(const LaunchArguments &launch) {
  int64_t items = plan.kernels()->Get(launch.kernel)->work_items();
  int64_t threads = workspace.pool().size(), ranges = threads == 1 ? 1 : threads * kRangesPerThread;
  int64_t grain = std::max<int64_t>((items + ranges - 1) / ranges, 1);
  return [this, kernel = generated[launch.kernel], buffers = launch.buffers, items, grain] {
    workspace.pool().parallelForRanges(
        items, grain, [&](int64_t begin, int64_t end, int) { kernel(buffers.data(), begin, end); });
  };
}

Task CpuDevice::body(const ClearArguments &clear) {
  return [this, clear] { fillNow(clear.destination, 0, clear.bytes); };
}

Task CpuDevice::body(const CopyArguments &copy) {
  if (copy.source == copy.destination)
    return [] {};
  return [this, copy] { copyNow(copy.destination, copy.source, copy.bytes); };
}

Task CpuDevice::body(const kernels::Call &call) { return kernels::cpu::prepare(calls, call); }

template <typename Arguments>
Task CpuDevice::body(const Arguments &arguments) {
  if constexpr (std::is_same_v<Arguments, kernels::BeginStepArguments>)
    return [arguments] { kernels::beginStep(arguments); };
  else if constexpr (std::is_same_v<Arguments, kernels::RecordLossArguments>)
    return [arguments] { kernels::recordLoss(arguments); };
  else if constexpr (std::is_same_v<Arguments, kernels::DecideStepArguments>)
    return [arguments] { kernels::decideStep(arguments); };
  else
    return [this, arguments] { kernels::cpu::run(workspace, arguments); };
}

Task CpuDevice::body(const HostCallArguments &call) { return call.body; }

Task CpuDevice::body(const HostUpdateArguments &onHost) { return body(onHost.update); }

Task CpuDevice::prepare(Stream stream, const Work &work) {
  return std::visit(
      [&]<typename Arguments>(const Arguments &arguments) {
        if constexpr (std::is_same_v<Arguments, RecordArguments>)
          return queues.record(stream, arguments.event);
        else if constexpr (std::is_same_v<Arguments, WaitArguments>)
          return queues.wait(stream, arguments.event);
        else
          return queues.run(stream, body(arguments));
      },
      work);
}

} // namespace zerocc::runtime::cpu
