// Writes a beat to the host's memory.

#include "kernels/cuda/Beat.h"

#include "kernels/Float16.h"
#include "kernels/cuda/Simt.h"

namespace zerocc::kernels::cuda {
namespace {

struct WriteBeat {
  BeatArguments args;

  ZEROCC_DEVICE void run() const {
    if (threadIndex() > 0)
      return;

    volatile uint64_t *latest = args.latest;
    *latest = bitCast<uint64_t>(Beat{bitCast<Beat>(uint64_t{*latest}).count + 1, args.seconds});
  }
};

} // namespace

Launches launchesFor(const BeatArguments &args) {
  return {launchOf(WriteBeat{args}, /*blocks=*/1, kWarpThreads)};
}

} // namespace zerocc::kernels::cuda
