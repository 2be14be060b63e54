// Which saved activations wait on the host, and when their copies start and are awaited.

#include "passes/planner/Timeline.h"

#include <limits>

namespace zerocc::planner {
namespace {

/// A smaller copy costs its launch and saves next to nothing.
constexpr int64_t kFewestBytes = 16 << 10;
/// A copy is given this many times its own duration; and never more than `kLongestWait` times,
/// however many others queue before it, since it holds memory meanwhile.
constexpr double kSlack = 1.25, kLongestWait = 20;

/// With no overlap yet: each is awaited at its last forward use, and restored at its first backward
/// one.
std::vector<Eviction> findCandidates(const Timeline &timeline, const CostModel &costs) {
  const Program &program = timeline.program;
  std::vector<Eviction> found(program.activations.size(), {.produced = -1, .needed = -1});

  for (int position = 0; position < timeline.size(); ++position) {
    const Op &op = timeline.at(position);
    for (int input : op.inputs) {
      Eviction &each = found[input];
      if (!timeline.isBackward(position))
        each.awaited =
            std::max(each.awaited, op.collective ? timeline.firstUse[position] : position);
      else if (each.needed < 0)
        each.restored = each.needed = position;
    }

    // What runs again is not saved.
    for (int output : op.outputs) {
      found[output].produced = timeline.isBackward(position) ? -1 : position;
      found[output].awaited = position;
    }
  }

  for (auto [index, each, activation] : llvm::enumerate(found, program.activations)) {
    each.activation = static_cast<int>(index);
    each.bytes = activation.isPart ? 0 : activation.bytes;
    each.seconds = costs.rates.launchSeconds + each.bytes / costs.rates.hostLinkBandwidth;
  }
  std::erase_if(found, [](const Eviction &each) {
    return each.produced < 0 || each.needed < 0 || each.bytes < kFewestBytes;
  });
  return found;
}

/// The position furthest from `from` towards `to` that passes no attention, where memory peaks.
int stopAtAttention(const Timeline &timeline, int from, int to) {
  int step = to < from ? -1 : 1;
  while (from != to && !timeline.at(from + step).isAttention())
    from += step;
  return from;
}

void delayWaits(const Timeline &timeline, std::vector<Eviction> &evictions) {
  double linkFreeAt = 0;
  for (Eviction &each : evictions) {
    double start = timeline.idealStart[each.produced + 1];
    linkFreeAt = std::min(std::max(linkFreeAt, start) + kSlack * each.seconds,
                          start + kLongestWait * each.seconds);
    each.awaited = std::max(each.awaited, std::min(timeline.positionAt(linkFreeAt), each.needed));
  }
}

void advanceRestores(const Timeline &timeline, std::vector<Eviction> &evictions) {
  auto byNeed = llvm::to_vector(llvm::make_pointer_range(evictions));
  std::ranges::sort(byNeed, {},
                    [](Eviction *each) { return std::pair(each->needed, each->activation); });

  double time = std::numeric_limits<double>::infinity();
  for (Eviction *each : llvm::reverse(byNeed)) {
    double deadline = timeline.idealStart[each->needed];
    time = std::max(std::min(time, deadline) - kSlack * each->seconds,
                    deadline - kLongestWait * each->seconds);
    each->restored =
        stopAtAttention(timeline, each->needed, std::min(timeline.positionAt(time), each->needed));
  }
}

} // namespace

std::vector<Eviction> chooseEvictions(const Timeline &timeline, const CostModel &costs,
                                      double share) {
  std::vector<Eviction> evictions = findCandidates(timeline, costs);

  double room = 0;
  for (const Eviction &each : evictions)
    room += share * each.bytes;
  evictions.erase(std::ranges::find_if(
                      evictions, [&](const Eviction &each) { return (room -= each.bytes) < -0.5; }),
                  evictions.end());

  delayWaits(timeline, evictions);
  advanceRestores(timeline, evictions);

  // The last ones would be back before they had gone.
  std::erase_if(evictions, [](const Eviction &each) { return each.restored < each.awaited + 3; });
  return evictions;
}

} // namespace zerocc::planner
