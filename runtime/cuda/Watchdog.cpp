// Watches a GPU rank for stalls.

#include "runtime/cuda/Watchdog.h"

#include "kernels/cpu/Progress.h"
#include "runtime/launch/Vitals.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <utility>

namespace zerocc::runtime::cuda {

Watchdog::Watchdog(double seconds, std::function<void()> onStall,
                   std::function<void()> whileBlocked, HasAdvanced hasAdvanced)
    : whileBlocked(std::move(whileBlocked)), hasAdvanced(std::move(hasAdvanced)),
      thread([this, seconds, onStall = std::move(onStall)](const std::stop_token &stop) {
        if (waitForStall(stop, seconds))
          onStall();
      }) {}

bool Watchdog::waitForStall(const std::stop_token &stop, double seconds) {
  // It counts its own naps and reads no clock, so a job that was suspended as a whole goes on.
  std::chrono::duration<double> nap(std::min(seconds / 4, 1.0));
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any stopped;
  uint64_t seen = 0;
  for (Stall stall; stall.seconds() < seconds;) {
    if (stopped.wait_for(lock, stop, nap, [&] { return stop.stop_requested(); }))
      return false;

    uint64_t before = std::exchange(seen, crossings.load());
    bool isBlocked = seen == before && depth > 0, isComputing = hasAdvanced(nap.count());
    if (isBlocked)
      whileBlocked();

    advanceCount += isComputing ? 1 : 0;
    if (isComputing || seen != before)
      kernels::cpu::noteProgress();

    if (isBlocked && !isComputing)
      stall.add(nap.count());
    else
      stall = Stall();
  }
  return true;
}

} // namespace zerocc::runtime::cuda
