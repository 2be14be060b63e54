// Walks the frontier of time against memory.

#include "passes/planner/Search.h"

#include <set>
#include <utility>

namespace zerocc::planner {
namespace {

/// A plan's neighbours are tried only if it is this much faster than every smaller plan whose were.
constexpr double kWorthwhile = 1.001;

using Ranked = std::tuple<int64_t, double, Settings>;

class Walk {
public:
  /// No plan offloads more than `mostOffloaded`, which is itself one of them.
  Walk(SearchSpace &space, int stage, std::optional<Settings> mostOffloaded)
      : space(space), stage(stage), mostOffloaded(mostOffloaded) {}

  /// Every plan that it met, smallest first.
  std::set<Ranked> run(int64_t limit) && {
    seed();
    while (!pending.empty() && std::get<0>(*pending.begin()) <= limit) {
      auto [bytes, seconds, settings] = pending.extract(pending.begin()).value();
      if (advancesFrontier(bytes, seconds))
        for (int knob = 0; knob < KnobCount; ++knob)
          tryNeighbours(settings, static_cast<Knob>(knob));
    }
    return std::move(met);
  }

private:
  Range rangeOf(Knob knob) const {
    Range range = space.rangeOf(stage, knob);
    if (mostOffloaded && (knob == OffloadState || knob == OffloadWeights))
      range.highest = std::clamp(mostOffloaded->knobs[knob], range.lowest, range.highest);
    return range;
  }

  /// The corners of the space: while the link is the bottleneck, no single move may gain anything.
  void seed() {
    if (mostOffloaded && mostOffloaded->stage == stage)
      visit(*mostOffloaded);
    for (bool recompute : {false, true})
      visit(space.fixedPolicy(stage, recompute));
    std::set<Settings> corners{Settings{stage}};
    for (Knob knob : {Variant, Size, Recompute, Keep, Resident, Defer, Secondary, OffloadState,
                      OffloadWeights}) {
      Range range = rangeOf(knob);
      int step = knob == Variant || knob == Size ? 1 : std::max(1, range.highest - range.lowest);
      for (const Settings &corner : std::exchange(corners, {}))
        for (int value = range.lowest; value <= range.highest; value += step)
          corners.insert(corner.with(knob, value));
    }
    // In a shallow model, recomputing everything at once is not the least memory.
    Settings leanest = *corners.begin();
    for (const Settings &corner : corners)
      if (space.estimateOf(corner).bytes < space.estimateOf(leanest).bytes)
        leanest = corner;
    for (Range range = rangeOf(Recompute); range.lowest <= range.highest; ++range.lowest)
      visit(leanest.with(Recompute, range.lowest));
    for (const Settings &corner : corners)
      for (int overlap : {0, 3})
        visit(corner.with(Gathers, std::min(overlap, rangeOf(Gathers).highest))
                  .with(Reductions, std::min(overlap, rangeOf(Reductions).highest))
                  .with(Updates, std::min(overlap, rangeOf(Updates).highest)));
  }

  bool advancesFrontier(int64_t bytes, double seconds) {
    auto larger = frontier.upper_bound(bytes);
    if (larger != frontier.begin() && std::prev(larger)->second <= seconds * kWorthwhile)
      return false;
    while (larger != frontier.end() && larger->second >= seconds)
      larger = frontier.erase(larger);
    frontier[bytes] = seconds;
    return true;
  }

  void tryNeighbours(const Settings &settings, Knob knob) {
    Range range = rangeOf(knob);
    Estimate here = space.estimateOf(settings);
    // Strides double, to cross stretches in which a knob changes little or nothing.
    for (int direction : {-1, 1})
      for (int stride = 1, value = settings.knobs[knob];
           value != (direction < 0 ? range.lowest : range.highest); stride *= 2) {
        value = std::clamp(settings.knobs[knob] + direction * stride, range.lowest, range.highest);
        Estimate there = visit(settings.with(knob, value));
        bool gainsTooLittle =
            there.seconds < here.seconds && here.seconds <= there.seconds * kWorthwhile;
        if (stride > 1 && there != here && !gainsTooLittle)
          break;
      }
  }

  Estimate visit(const Settings &settings) {
    Estimate estimate = space.estimateOf(settings);
    if (met.emplace(estimate.bytes, estimate.seconds, settings).second)
      pending.emplace(estimate.bytes, estimate.seconds, settings);
    return estimate;
  }

  SearchSpace &space;
  int stage;
  std::optional<Settings> mostOffloaded;
  std::set<Ranked> met, pending;
  /// The time of the plans whose neighbours were tried, by their bytes; it only falls.
  std::map<int64_t, double> frontier;
};

Choice searchStages(SearchSpace &space, int lowest, int highest,
                    std::optional<Settings> mostOffloaded = {}) {
  const Problem &problem = space.getProblem();
  std::set<Ranked> plans;
  for (int stage = lowest; stage <= highest; ++stage)
    plans.merge(Walk(space, stage, mostOffloaded).run(problem.options.memoryLimit));

  double fastest = std::get<1>(*plans.begin());
  for (auto [bytes, seconds, settings] : plans)
    if (bytes <= problem.options.memoryLimit)
      fastest = std::min(fastest, seconds);
  auto [bytes, seconds, settings] = *std::ranges::find_if(
      plans, [&](const Ranked &plan) { return std::get<1>(plan) <= fastest * kTimeTolerance; });
  return {settings, {seconds, bytes}, fastest};
}

/// Offloads more and more of a plan, the optimizer's state first, until it fits or all is gone.
Settings offloadUntilItFits(SearchSpace &space, Settings settings) {
  for (Knob knob : {OffloadState, OffloadWeights})
    while (space.estimateOf(settings).bytes > space.getProblem().options.memoryLimit &&
           settings.knobs[knob] < space.rangeOf(settings.stage, knob).highest)
      ++settings.knobs[knob];
  return settings;
}

} // namespace

Choice search(SearchSpace &space) {
  std::optional<int> stage = space.getProblem().options.stage;
  Choice choice = searchStages(space, stage.value_or(0), stage.value_or(3));
  if (choice.estimate.bytes > space.getProblem().options.memoryLimit && space.allowOffload())
    return searchStages(space, stage.value_or(0), stage.value_or(3),
                        offloadUntilItFits(space, choice.settings));
  return choice;
}

Choice searchStage(SearchSpace &space, int stage) { return searchStages(space, stage, stage); }

Choice follow(SearchSpace &space, const Settings &longest) {
  auto rangeOf = [&](Knob knob) { return space.rangeOf(longest.stage, knob); };
  auto overlapping = [&](int gathers, int reductions) {
    return longest.with(Gathers, std::min(gathers, rangeOf(Gathers).highest))
        .with(Reductions, std::min(reductions, rangeOf(Reductions).highest));
  };
  std::set<Settings> overlaps{overlapping(longest.knobs[Gathers], longest.knobs[Reductions])};
  for (int level = 0; level < Overlap::kLevels; ++level)
    overlaps.insert(overlapping(level, level));

  std::set<std::tuple<int64_t, double, int64_t, Settings>> plans;
  for (const Settings &overlap : overlaps)
    for (int variant = 0; variant <= rangeOf(Variant).highest; ++variant)
      for (Range levels = rangeOf(Recompute); levels.lowest <= levels.highest; ++levels.lowest) {
        Settings settings = overlap.with(Variant, variant).with(Recompute, levels.lowest);
        Estimate estimate = space.estimateOf(settings);
        int64_t excess =
            std::max<int64_t>(0, estimate.bytes - space.getProblem().options.memoryLimit);
        plans.emplace(excess, estimate.seconds, estimate.bytes, settings);
        if (excess == 0)
          break;
      }
  auto [excess, seconds, bytes, settings] = *plans.begin();
  return {settings, {seconds, bytes}, seconds};
}

Choice chooseFixedPolicy(SearchSpace &space) {
  int stage = space.getProblem().options.stage.value_or(3);
  Settings settings = space.fixedPolicy(stage, false);
  if (space.estimateOf(settings).bytes > space.getProblem().options.memoryLimit)
    settings = space.fixedPolicy(stage, true);
  return {settings, space.estimateOf(settings), space.estimateOf(settings).seconds};
}

} // namespace zerocc::planner
