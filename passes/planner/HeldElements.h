// Counts gathered elements against a bound of the config, such as `stage3_max_live_parameters`.

#ifndef ZEROCC_PASSES_PLANNER_HELDELEMENTS_H
#define ZEROCC_PASSES_PLANNER_HELDELEMENTS_H

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

namespace zerocc::planner {

/// The elements held at each position. Without a bound, it counts nothing and has room for all.
class HeldElements {
public:
  HeldElements(int positions, std::optional<int64_t> bound)
      : held(bound ? positions : 0), bound(bound.value_or(0)) {}

  /// Whether that many more may be held at the positions in [begin, end).
  bool hasRoom(int begin, int end, int64_t elements) const {
    if (held.empty() || begin >= end)
      return true;

    auto fits = [&](int64_t already) { return already <= bound - elements; };
    if (begin <= fullest && fullest < end)
      return fits(held[fullest]);
    return std::all_of(held.begin() + begin, held.begin() + end, fits);
  }

  void hold(int begin, int end, int64_t elements) {
    if (held.empty())
      return;

    for (int position = begin; position < end; ++position) {
      held[position] += elements;
      if (held[position] > held[fullest])
        fullest = position;
    }
  }

private:
  std::vector<int64_t> held;
  int64_t bound;
  /// The position that holds the most. It answers for any range that includes it.
  int fullest = 0;
};

} // namespace zerocc::planner

#endif // ZEROCC_PASSES_PLANNER_HELDELEMENTS_H
