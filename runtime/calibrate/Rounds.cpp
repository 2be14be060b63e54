// Times work over several rounds, and takes the median.

#include "runtime/calibrate/Rounds.h"

#include <algorithm>
#include <chrono>

namespace zerocc::runtime {

/// The fewest of which the median ignores one disturbed round.
static constexpr int kLeastRounds = 3;

std::vector<double> medianSeconds(size_t probes, const TimeProbe &time, double seconds,
                                  HostChannel &channel) {
  // A first call loads code and connects ranks, which can take a thousand times as long.
  for (size_t index = 0; index < probes; ++index)
    time(index);

  // The probes take turns, so that a disturbance falls on all of them alike.
  using Clock = std::chrono::steady_clock;
  auto deadline = Clock::now() + std::chrono::duration<double>(seconds);
  std::vector<std::vector<double>> times(probes);
  bool again = true;
  for (int rounds = 1; again; ++rounds) {
    for (size_t index = 0; index < probes; ++index)
      times[index].push_back(time(index));
    again = rounds < kLeastRounds || Clock::now() < deadline;
    channel.broadcast(std::as_writable_bytes(std::span(&again, 1)), 0);
  }

  std::vector<double> medians;
  for (std::vector<double> &own : times) {
    std::ranges::sort(own);
    medians.push_back(own[(own.size() - 1) / 2]);
  }
  return medians;
}

} // namespace zerocc::runtime
