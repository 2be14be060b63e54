// Places buffers first-fit, in a few orders, and keeps the smallest arena.

#include "passes/sched/Placement.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <limits>
#include <map>
#include <numeric>
#include <utility>

namespace zerocc::sched {
namespace {

/// Sorted ranges of offsets. Those that touch are merged, so a stack of buffers is one range.
class Ranges {
public:
  void add(int64_t begin, int64_t end) {
    auto first = std::ranges::lower_bound(ranges, begin, {}, &Range::end), last = first;
    for (; last != ranges.end() && last->begin <= end; ++last) {
      begin = std::min(begin, last->begin);
      end = std::max(end, last->end);
    }
    ranges.insert(ranges.erase(first, last), {begin, end});
  }

  /// The lowest offset from `offset` on at which that many bytes are free.
  int64_t firstFit(int64_t offset, int64_t bytes) const {
    for (auto range = std::ranges::upper_bound(ranges, offset, {}, &Range::end);
         range != ranges.end() && range->begin < offset + bytes; ++range)
      offset = range->end;
    return offset;
  }

private:
  struct Range {
    int64_t begin, end;
  };
  std::vector<Range> ranges;
};

/// The offsets that are taken at each time, as a segment tree over the times.
class Occupancy {
public:
  explicit Occupancy(int64_t times) : leaves(std::bit_ceil<uint64_t>(times)), nodes(2 * leaves) {}

  /// Takes the lowest gap that is free for the whole life of `buffer`.
  int64_t take(const Lifetime &buffer) {
    covered.clear();
    ancestors.clear();
    findNodes(buffer, /*node=*/1, 0, leaves - 1);

    int64_t offset = lowestFreeOffset(buffer.bytes);
    for (Node *node : ancestors)
      node->ever.add(offset, offset + buffer.bytes);
    for (Node *node : covered) {
      node->ever.add(offset, offset + buffer.bytes);
      node->throughout.add(offset, offset + buffer.bytes);
    }
    return offset;
  }

private:
  /// An interval of times.
  struct Node {
    /// The offsets of the buffers that cover its times, but not all of its parent's.
    Ranges throughout;
    /// Those, and the offsets of all buffers in the nodes below it.
    Ranges ever;
  };

  /// Stepping over the buffers of one node may land on those of another, so this repeats until
  /// the offset stays put.
  int64_t lowestFreeOffset(int64_t bytes) const {
    int64_t offset = 0, previous = -1;
    while (offset != previous) {
      previous = offset;
      for (const Node *node : ancestors)
        offset = node->throughout.firstFit(offset, bytes);
      for (const Node *node : covered)
        offset = node->ever.firstFit(offset, bytes);
    }
    return offset;
  }

  /// Fills `covered` and `ancestors` from the subtree of `node`, whose times are [first, last].
  void findNodes(const Lifetime &buffer, size_t node, int64_t first, int64_t last) {
    if (buffer.last < first || last < buffer.first)
      return;
    if (buffer.first <= first && last <= buffer.last)
      return covered.push_back(&nodes[node]);

    ancestors.push_back(&nodes[node]);
    int64_t middle = (first + last) / 2;
    findNodes(buffer, 2 * node, first, middle);
    findNodes(buffer, 2 * node + 1, middle + 1, last);
  }

  int64_t leaves;
  std::vector<Node> nodes;
  /// The nodes that the buffer being placed covers, and their ancestors.
  std::vector<Node *> covered, ancestors;
};

Placement placeInOrder(const std::vector<Lifetime> &buffers, const std::vector<size_t> &order) {
  // Two buffers overlap only if one is alive when the other starts, so only starts count as times.
  std::vector<int64_t> starts(buffers.size());
  std::ranges::transform(buffers, starts.begin(), &Lifetime::first);
  std::ranges::sort(starts);
  auto timeOf = [&](int64_t time) {
    return std::ranges::upper_bound(starts, time) - starts.begin() - 1;
  };

  Placement placement{std::vector<int64_t>(buffers.size())};
  Occupancy occupancy(std::ssize(starts));
  for (size_t index : order) {
    auto [bytes, first, last] = buffers[index];
    placement.offsets[index] = occupancy.take({bytes, timeOf(first), timeOf(last)});
    placement.bytes = std::max(placement.bytes, placement.offsets[index] + bytes);
  }
  return placement;
}

struct Peak {
  int64_t bytes = 0, time = 0;
};

Peak findPeak(const std::vector<Lifetime> &buffers) {
  std::map<int64_t, int64_t> changes;
  for (const Lifetime &buffer : buffers) {
    changes[buffer.first] += buffer.bytes;
    changes[buffer.last + 1] -= buffer.bytes;
  }

  Peak peak;
  int64_t live = 0;
  for (auto [time, change] : changes) {
    live += change;
    if (live > peak.bytes)
      peak = {.bytes = live, .time = time};
  }
  return peak;
}

/// Lets the buffers that end above the peak go first, and so take the room that they lacked. That
/// may push out others, which then go first in their turn.
void improve(const std::vector<Lifetime> &buffers, std::vector<size_t> order, int64_t peakBytes,
             Placement &best) {
  constexpr int kMostRounds = 12;
  int64_t goodEnough = peakBytes + peakBytes / 100;

  Placement latest = best;
  for (int round = 0; round < kMostRounds && best.bytes > goodEnough; ++round) {
    std::vector<size_t> promoted, rest;
    for (size_t index : order) {
      bool sticksOut = latest.offsets[index] + buffers[index].bytes > goodEnough;
      (sticksOut ? promoted : rest).push_back(index);
    }
    order = std::move(promoted);
    order.insert(order.end(), rest.begin(), rest.end());

    latest = placeInOrder(buffers, order);
    if (latest.bytes < best.bytes)
      best = latest;
  }
}

} // namespace

Placement place(const std::vector<Lifetime> &buffers) {
  Peak peak = findPeak(buffers);
  // Within 0.2% of the peak, another order is not worth its time.
  int64_t goodEnough = peak.bytes + peak.bytes / 500;

  auto duration = [](const Lifetime &buffer) {
    return static_cast<double>(buffer.last - buffer.first + 1);
  };
  // No one order packs every graph well. Saved activations nest like a stack, which longest-first
  // suits; a few huge buffers favour largest-first.
  const std::function<double(const Lifetime &)> priorities[] = {
      [&](const Lifetime &buffer) { return duration(buffer); },
      [&](const Lifetime &buffer) { return duration(buffer) * buffer.bytes; },
      [&](const Lifetime &buffer) { return static_cast<double>(buffer.bytes); },
  };

  Placement best{.bytes = std::numeric_limits<int64_t>::max()};
  std::vector<size_t> bestOrder;
  for (const auto &priority : priorities) {
    std::vector<size_t> order(buffers.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](size_t i) { return std::pair(-priority(buffers[i]), i); });

    if (Placement tried = placeInOrder(buffers, order); tried.bytes < best.bytes) {
      best = std::move(tried);
      bestOrder = std::move(order);
    }
    if (best.bytes <= goodEnough)
      break;
  }

  improve(buffers, std::move(bestOrder), peak.bytes, best);

  best.peakBytes = peak.bytes;
  best.peakTime = peak.time;
  return best;
}

} // namespace zerocc::sched
