// The time-out for calls that cannot be polled.
//
// NCCL blocks the host while it connects to a peer, and CUDA does when its launch queue is full
// behind a collective. If the peer is silent such a call never returns, and cannot be interrupted.

#ifndef ZEROCC_RUNTIME_CUDA_WATCHDOG_H
#define ZEROCC_RUNTIME_CUDA_WATCHDOG_H

#include <atomic>
#include <cstdint>
#include <functional>
#include <thread>

namespace zerocc::runtime::cuda {

class Watchdog {
public:
  /// Whether the device has advanced in the given seconds, which are those since it was last asked.
  using HasAdvanced = std::function<bool(double)>;

  /// Calls `onStall`, once and from a thread of its own, if in one `Call` no rank advances for
  /// `seconds`. Until then that thread calls `whileBlocked`, at least once a second.
  Watchdog(
      double seconds, std::function<void()> onStall, std::function<void()> whileBlocked = [] {},
      HasAdvanced hasAdvanced = [](double) { return false; });

  /// How often the device was seen to have advanced.
  uint64_t advances() const { return advanceCount; }

  /// Marks its scope as a call that may block. One that starts or ends within it is progress.
  class Call {
  public:
    explicit Call(Watchdog &watchdog) : watchdog(watchdog) { watchdog.cross(1); }
    Call(const Call &) = delete;
    ~Call() { watchdog.cross(-1); }

  private:
    Watchdog &watchdog;
  };

private:
  void cross(int inwards) {
    ++crossings;
    depth += inwards;
  }

  bool waitForStall(const std::stop_token &stop, double seconds);

  std::function<void()> whileBlocked;
  HasAdvanced hasAdvanced;
  std::atomic<uint64_t> crossings = 0, advanceCount = 0;
  std::atomic<int> depth = 0;
  std::jthread thread;
};

} // namespace zerocc::runtime::cuda

#endif // ZEROCC_RUNTIME_CUDA_WATCHDOG_H
