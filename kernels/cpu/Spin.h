// Polls briefly, to spare a thread from going to sleep.

#ifndef ZEROCC_KERNELS_CPU_SPIN_H
#define ZEROCC_KERNELS_CPU_SPIN_H

#include <chrono>
#include <thread>

namespace zerocc::kernels::cpu {

/// Polls for a little while, and returns whether `isDone` came true. Waking a core that has gone
/// idle takes longer than most waits within a step. Yielding gives the core to whoever has work.
template <typename Condition>
bool spinUntil(const Condition &isDone) {
  constexpr std::chrono::milliseconds kLongestSpin(1);
  auto start = std::chrono::steady_clock::now();
  while (!isDone()) {
    if (std::chrono::steady_clock::now() - start > kLongestSpin)
      return false;
    std::this_thread::yield();
  }
  return true;
}

} // namespace zerocc::kernels::cpu

#endif // ZEROCC_KERNELS_CPU_SPIN_H
