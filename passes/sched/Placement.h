// Packs buffers with known lifetimes into one arena.

#ifndef ZEROCC_PASSES_SCHED_PLACEMENT_H
#define ZEROCC_PASSES_SCHED_PLACEMENT_H

#include <cstdint>
#include <vector>

namespace zerocc::sched {

/// A buffer that lives at the times in [first, last].
struct Lifetime {
  int64_t bytes, first, last;
};

struct Placement {
  std::vector<int64_t> offsets;
  /// The size of the arena.
  int64_t bytes = 0;
  /// The most bytes alive at once, which no placement can go below, and when that is.
  int64_t peakBytes = 0, peakTime = 0;
};

/// Gives offsets under which buffers that live at the same time do not overlap. Each offset is a
/// sum of sizes, so sizes that are multiples of an alignment keep it.
Placement place(const std::vector<Lifetime> &buffers);

} // namespace zerocc::sched

#endif // ZEROCC_PASSES_SCHED_PLACEMENT_H
