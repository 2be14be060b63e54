// A search that changes one knob at a time, from the smallest plan.

#include "passes/planner/Search.h"

namespace zerocc::planner {
namespace {

/// In the order in which they are turned to: state first, since a config has asked for that.
constexpr Knob kOffloads[] = {OffloadState, OffloadWeights, OffloadActivations, OffloadGradients};

class Descent {
public:
  Descent(SearchSpace &space, int stage)
      : space(space), limit(space.getProblem().options.memoryLimit), settings{stage} {
    space.allowOffload();
    for (int knob = 0; knob < KnobCount; ++knob)
      settings.knobs[knob] = rangeOf(static_cast<Knob>(knob)).lowest;
    settings.knobs[Recompute] = rangeOf(Recompute).highest;
  }

  Choice run() && {
    shrink();
    for (Knob knob : kOffloads) {
      if (estimate().fits(limit))
        break;
      opened.push_back(knob);
      shrink();
    }

    double fastest = estimate().fits(limit) ? speedUp() : estimate().seconds;
    return {settings, estimate(), fastest};
  }

private:
  Range rangeOf(Knob knob) const { return space.rangeOf(settings.stage, knob); }
  Estimate estimate() { return space.estimateOf(settings); }

  /// Takes the lowest value of the knob at which `cost` is least.
  void turn(Knob knob, auto cost) {
    Range range = rangeOf(knob);
    Settings best = settings.with(knob, range.lowest);
    for (int value = range.lowest + 1; value <= range.highest; ++value)
      if (cost(space.estimateOf(settings.with(knob, value))) < cost(space.estimateOf(best)))
        best.knobs[knob] = value;
    settings = best;
  }

  void shrink() {
    auto size = [](Estimate each) { return std::pair(each.overflowsHost, each.bytes); };
    // All of it, even what lowers no peak until something else has gone too.
    if (Knob latest = opened.empty() ? KnobCount : opened.back(); latest <= OffloadWeights)
      settings.knobs[latest] = rangeOf(latest).highest;
    else if (latest != KnobCount)
      turn(latest, size);

    for (Knob knob : {Variant, Size, Recompute})
      turn(knob, size);
  }

  /// Returns the time of the fastest plan that it saw.
  double speedUp() {
    // What is saved in place of being recomputed may go to the host too.
    if (Settings all = settings.with(OffloadActivations, kShareLevels);
        settings.knobs[OffloadActivations] > 0 && space.estimateOf(all).fits(limit))
      settings = all;

    auto time = [&](Estimate each) { return std::pair(!each.fits(limit), each.seconds); };
    for (Knob knob :
         {Recompute, Gathers, Reductions, Updates, Size, Variant, Resident, Keep, Defer, Secondary})
      turn(knob, time);
    for (Knob knob : llvm::reverse(opened))
      turn(knob, time);

    // Within the tolerance, less offload leaves the host more room.
    double fastest = estimate().seconds;
    auto isWorse = [&](Estimate each) {
      return !each.fits(limit) || each.seconds > fastest * kTimeTolerance;
    };
    for (Knob knob : llvm::reverse(opened))
      turn(knob, isWorse);
    turn(Updates, isWorse);
    return fastest;
  }

  SearchSpace &space;
  int64_t limit;
  Settings settings;
  /// The offloads that it has had to turn to.
  std::vector<Knob> opened;
};

} // namespace

Choice searchLongRows(SearchSpace &space, int stage) { return Descent(space, stage).run(); }

} // namespace zerocc::planner
