// The memory in which a rank keeps the spans of a plan.

#ifndef ZEROCC_RUNTIME_EXEC_ARENA_H
#define ZEROCC_RUNTIME_EXEC_ARENA_H

#include "runtime/Device.h"
#include "runtime/base/HostMemory.h"
#include "runtime/base/SwapFile.h"
#include "runtime/formats/Plan.h"

namespace zerocc::runtime {

/// One rank's device memory, pinned host memory and room on the disk, in which every span of a plan
/// lies.
class Arena {
public:
  Arena(const plan::Memory &memory, Device &device);

  /// Fails if this machine's memory or disk cannot hold what that many ranks offload.
  static void checkRoom(const plan::Memory &memory, uint64_t ranks,
                        uint64_t hostBytes = usableHostBytes());

  /// Null for an absent operand. A span on the disk has no address.
  template <typename T = std::byte>
  T *address(const plan::Span *span) const {
    if (plan::byteCount(span) == 0)
      return nullptr;
    return reinterpret_cast<T *>((plan::isOnHost(span) ? host : onDevice) + span->offset());
  }

  /// Shared, since a failing rank drops its arena while its streams still run.
  std::shared_ptr<const SwapFile> disk() const { return file; }

  // These block, and are not ordered with the streams. `offset` counts from the span's start.
  void write(const plan::Span &span, uint64_t offset, std::span<const std::byte> bytes);
  void read(const plan::Span &span, uint64_t offset, std::span<std::byte> bytes) const;
  void fill(const plan::Span &span, uint8_t value);

  /// Fills all three with bytes that are NaN in every float type.
  void poison();

private:
  void copy(const plan::Span &span, void *destination, const void *source, size_t bytes) const;

  const plan::Memory &memory;
  Device &device;
  std::shared_ptr<const SwapFile> file;
  std::byte *onDevice, *host;
};

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_EXEC_ARENA_H
