// Memory and counters that the ranks of one machine share.

#ifndef ZEROCC_RUNTIME_LAUNCH_SHAREDMEMORY_H
#define ZEROCC_RUNTIME_LAUNCH_SHAREDMEMORY_H

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

namespace zerocc::runtime {

class HostChannel;
struct Placement;

/// Zeroed anonymous pages.
class Mapping {
public:
  /// Shared pages are common to the processes forked afterwards; private ones are huge if possible.
  enum class Sharing : uint8_t { Private, Shared };

  Mapping(size_t bytes, Sharing sharing);
  /// Pages common to the ranks that a launcher started on this host. All ranks call this together.
  Mapping(size_t bytes, HostChannel &channel, const Placement &placement);
  Mapping(const Mapping &) = delete;
  Mapping &operator=(const Mapping &) = delete;
  ~Mapping();

  std::byte *data() const { return pages.data(); }

private:
  std::span<std::byte> pages;
};

/// Objects that the processes forked afterwards have in common.
template <typename T>
class SharedArray {
public:
  explicit SharedArray(size_t size) : mapping(size * sizeof(T), Mapping::Sharing::Shared) {
    static_assert(std::is_trivially_destructible_v<T>);
    std::uninitialized_default_construct_n(&(*this)[0], size);
  }

  /// Common to the ranks of this host instead. The objects start as zeros.
  SharedArray(size_t size, HostChannel &channel, const Placement &placement)
      : mapping(size * sizeof(T), channel, placement) {}

  T &operator[](size_t index) const { return reinterpret_cast<T *>(mapping.data())[index]; }

private:
  Mapping mapping;
};

/// A count that one rank raises and that others sleep on. It may wrap around.
class alignas(64) Counter {
public:
  /// Whoever then sees `value` also sees what was written before.
  void raiseTo(uint32_t value);

  bool hasReached(uint32_t value) const { return isAtLeast(count.load(), value); }

  /// Fails, naming the rank `owner`, once no rank has advanced for `timeoutSeconds`.
  void await(uint32_t value, int owner, double timeoutSeconds);

private:
  static bool isAtLeast(uint32_t count, uint32_t value) {
    return static_cast<int32_t>(count - value) >= 0;
  }

  std::atomic<uint32_t> count = 0, sleepers = 0;
};

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_LAUNCH_SHAREDMEMORY_H
