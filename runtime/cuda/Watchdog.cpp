// Watches a GPU rank for stalls.

#include "runtime/cuda/Watchdog.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>

namespace zerocc::runtime::cuda {

Watchdog::Watchdog(double seconds, std::function<void()> onStall,
                   std::function<void()> whileBlocked)
    : whileBlocked(std::move(whileBlocked)),
      thread([this, seconds, onStall = std::move(onStall)](const std::stop_token &stop) {
        if (waitForStall(stop, seconds))
          onStall();
      }) {}

bool Watchdog::waitForStall(const std::stop_token &stop, double seconds) const {
  // It counts its own naps and reads no clock, so a job that was suspended as a whole goes on.
  std::chrono::duration<double> nap(std::min(seconds / 4, 1.0));
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any stopped;
  uint64_t seen = 0;
  for (double stalled = 0; stalled < seconds;) {
    if (stopped.wait_for(lock, stop, nap, [&] { return stop.stop_requested(); }))
      return false;
    uint64_t now = crossings;
    stalled = now == seen && depth > 0 ? stalled + nap.count() : 0;
    seen = now;
    if (stalled > 0)
      whileBlocked();
  }
  return true;
}

} // namespace zerocc::runtime::cuda
