// The few numbers that name a plan: its stage, and a value for each knob.

#ifndef ZEROCC_PASSES_PLANNER_SETTINGS_H
#define ZEROCC_PASSES_PLANNER_SETTINGS_H

#include <array>
#include <compare>

namespace zerocc::planner {

/// The value at which a knob that is a share covers all the weights that it can.
constexpr int kShareLevels = 24;

/// A decision of the planner. The `follow` option of `zero-plan` lists the values in this order.
enum Knob {
  // Indices and levels.
  Variant,    ///< Which of `Problem::train` runs. They differ in the chunks of the loss.
  Size,       ///< The size of buckets, from the smallest. The last is a bucket a layer.
  Recompute,  ///< Which of `recomputationLevels` is dropped and repeated.
  Gathers,    ///< How early gathers start: `Overlap::gathers`.
  Reductions, ///< How late reductions are awaited: `Overlap::reductions`.
  Updates,    ///< How many offloaded updates overlap: `Overlap::updates`.

  // Shares of the weights, out of `kShareLevels`.
  Keep,             ///< Kept whole from the forward pass to the backward pass.
  Resident,         ///< Kept whole between micro-batches.
  Defer,            ///< Reduced once a step, after the last micro-batch.
  Secondary,        ///< Gathered again within a secondary group (hpZ).
  OffloadState,     ///< With their optimizer state on the host or the disk.
  OffloadWeights,   ///< With their shards on the host or the disk.
  OffloadGradients, ///< With their gradients on the host, among those whose state is offloaded.

  OffloadActivations, ///< The share of the saved activations that wait on the host.

  KnobCount
};

struct Settings {
  int stage = 3;
  std::array<int, KnobCount> knobs{};

  auto operator<=>(const Settings &) const = default;

  Settings with(Knob knob, int value) const {
    Settings changed = *this;
    changed.knobs[knob] = value;
    return changed;
  }
};

} // namespace zerocc::planner

#endif // ZEROCC_PASSES_PLANNER_SETTINGS_H
