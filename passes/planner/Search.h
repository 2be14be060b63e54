// Finds the settings of the fastest plan that fits.

#ifndef ZEROCC_PASSES_PLANNER_SEARCH_H
#define ZEROCC_PASSES_PLANNER_SEARCH_H

#include "passes/planner/SearchSpace.h"

namespace zerocc::planner {

/// Plans whose time is within this factor of the fastest count as equally fast.
constexpr double kTimeTolerance = 1.01;

struct Choice {
  Settings settings;
  Estimate estimate;
  /// The time of the fastest plan that fits.
  double fastest = 0;
};

/// The smallest of the fastest plans that fit the memory limit; if none fits, the smallest of all.
///
/// It walks the frontier of time against memory from the small end, trying each plan's neighbours,
/// and stops at the limit. A larger limit repeats the same walk and goes on, so more memory never
/// gives a slower plan. The exception is what may be offloaded only if needed: no more of that goes
/// than the smallest plan must shed to fit, even if shedding more would be faster.
Choice search(SearchSpace &space);

/// Like `search`, within one stage.
Choice searchStage(SearchSpace &space, int stage);

/// What `search` does under `longRows`, where estimates are too costly to walk a frontier. It
/// offloads one kind of thing after another until the smallest plan fits, takes what gains time in
/// the room that is left, and brings back all that need not have gone.
Choice searchLongRows(SearchSpace &space, int stage);

/// For the same model with shorter rows: keeps each choice of `longest` that shapes the buckets and
/// what they hold, and takes the fastest way to compute a micro-batch that fits, or else the
/// smallest.
Choice follow(SearchSpace &space, const Settings &longest);

/// The fixed policy, with recomputation only if it does not fit without.
Choice chooseFixedPolicy(SearchSpace &space);

} // namespace zerocc::planner

#endif // ZEROCC_PASSES_PLANNER_SEARCH_H
