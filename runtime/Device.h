// What the executor needs of one rank's processor: memory, streams, events and kernels.

#ifndef ZEROCC_RUNTIME_DEVICE_H
#define ZEROCC_RUNTIME_DEVICE_H

#include "kernels/Call.h"
#include "kernels/Step.h"

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace zerocc::runtime {

/// An in-order queue: an index into `Plan.streams`. Stream 0 computes.
using Stream = int;

/// A point in a stream, as numbered by `Device::createEvent`.
enum class Event : uint32_t {};

/// Work with everything resolved. Each call issues it to its stream once more, without allocating
/// and without waiting for the device. It is valid as long as whatever prepared it.
using Task = std::function<void()>;

/// Runs `Plan.kernels[kernel]`.
struct LaunchArguments {
  uint32_t kernel;
  std::vector<void *> buffers;
};

struct ClearArguments {
  void *destination;
  size_t bytes;
};

/// One side may be pinned memory, so this is also the asynchronous upload and download.
struct CopyArguments {
  const void *source;
  void *destination;
  size_t bytes;
};

/// Runs on the host once its stream has reached it, perhaps on another thread, and the stream waits
/// for it. It may not use the device. What it throws comes out of issuing or of a later `await`.
struct HostCallArguments {
  std::function<void()> body;
};

/// Likewise an update, of pinned memory, by the CPU's kernel.
struct HostUpdateArguments {
  kernels::UpdateArguments update;
};

struct RecordArguments {
  Event event;
};

/// Holds the stream until the event's latest record, as of the moment of issue, is reached.
struct WaitArguments {
  Event event;
};

using Work = std::variant<LaunchArguments, ClearArguments, CopyArguments, HostCallArguments,
                          HostUpdateArguments, RecordArguments, WaitArguments, kernels::Call,
                          kernels::SumArguments, kernels::BeginStepArguments,
                          kernels::RecordLossArguments, kernels::PartialNormArguments,
                          kernels::DecideStepArguments, kernels::UpdateArguments>;

struct Footprint {
  /// What the device has lost of its free memory since start-up.
  uint64_t usedBytes;
  /// What start-up required to be free for a rank, beyond its arena.
  uint64_t reserveBytes;
};

/// What a hardware file says of a GPU, other than its rates. On a CPU all of it is 0.
struct GpuTraits {
  /// 90 for sm_90.
  int architecture = 0;
  int multiprocessors = 0;
};

/// One thread drives a device. Failures throw `Error` or `kernels::Error`.
class Device {
public:
  virtual ~Device() = default;

  //===--- Start-up ---===//

  /// Uninitialised memory, aligned to `kBufferAlignment` and freed with the device. `bytes` > 0.
  virtual std::byte *allocate(size_t bytes) = 0;
  /// The same for memory that collectives use. Every rank asks alike. It may be freed with the
  /// communicator.
  virtual std::byte *allocateForCollectives(size_t bytes) { return allocate(bytes); }
  /// The same for host memory that streams can copy to and from.
  virtual std::byte *allocatePinned(size_t bytes) = 0;

  /// The size of its own memory; 0 if it shares the host's.
  virtual size_t memoryBytes() const { return 0; }
  virtual GpuTraits gpuTraits() const { return {}; }
  /// None if it shares the host's.
  virtual std::optional<Footprint> footprint() const { return std::nullopt; }

  /// Only a `timed` event may be given to `secondsBetween`.
  virtual Event createEvent(bool timed) = 0;

  virtual Task prepare(Stream stream, const Work &work) = 0;

  /// A task with the effect of `issue`, which the device may record once and replay. So `issue`
  /// must issue the same tasks each time, fork every other stream from stream 0 and join it again,
  /// and wait only for events that it records. If it communicates, all ranks capture it.
  virtual Task capture(Task issue) { return issue; }

  /// Shows `task` to profilers under that name.
  virtual Task named(const std::string &name, Task task) { return task; }

  /// Called once, after every task of the device and its communicator is prepared and before any
  /// is issued: the time to allocate scratch that tasks share.
  virtual void finishPreparing() {}

  /// Whether `await` would return at once. A device that cannot tell cheaply may say no.
  virtual bool hasReached(Event event) { return false; }

  //===--- Calls that block the host; none is made inside a step ---===//

  /// Copies between device memory and any host memory, in either direction and outside the
  /// streams. The bytes have arrived when it returns.
  virtual void copyNow(void *destination, const void *source, size_t bytes) = 0;
  /// Likewise sets each byte of device memory.
  virtual void fillNow(void *destination, uint8_t value, size_t bytes) = 0;

  /// Returns when the event's latest record is reached. Fails if a peer outlasts the time-out.
  virtual void await(Event event) = 0;

  /// The time between two records that were reached.
  virtual double secondsBetween(Event first, Event last) = 0;
};

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_DEVICE_H
