// Places beats among a GPU's calls, and reads them.

#include "runtime/cuda/Heartbeat.h"

#include "kernels/cuda/Beat.h"

#include <bit>

namespace zerocc::runtime::cuda {
namespace {

using namespace kernels::cuda;

/// At rates below those of any GPU from sm_80 on. A call that takes longer has hung.
double longestSeconds(const kernels::Work &work) {
  constexpr double kLeastHalfFlops = 5e12, kLeastFloatFlops = 5e11;
  return (work.flops + work.overheadFlops) / (work.half ? kLeastHalfFlops : kLeastFloatFlops);
}

/// Of those seconds. A beat takes microseconds, and this much work takes an H100 milliseconds.
constexpr double kSecondsPerBeat = 1;

} // namespace

kernels::cuda::Task Heartbeat::around(kernels::cuda::Task task, const kernels::Work &work,
                                      cudaStream_t stream) {
  double seconds = longestSeconds(work);
  secondsSinceBeat += seconds;
  if (secondsSinceBeat < kSecondsPerBeat)
    return task;

  secondsSinceBeat = 0;
  if (!latest)
    latest = new (allocatePinned(sizeof(uint64_t))) uint64_t{0};

  auto beat = [&](double next) {
    return taskOf(launchesFor(BeatArguments{latest, static_cast<float>(next)}), stream);
  };
  return [start = beat(seconds), task = std::move(task), end = beat(0)] {
    start();
    task();
    end();
  };
}

bool Heartbeat::hasAdvanced(double lap) {
  if (!latest)
    return false;

  auto beat = std::bit_cast<Beat>(std::atomic_ref(*latest.load()).load());
  if (beat.count == seen)
    return (sinceSeen += lap) < beat.seconds;

  seen = beat.count;
  sinceSeen = 0;
  return true;
}

} // namespace zerocc::runtime::cuda
