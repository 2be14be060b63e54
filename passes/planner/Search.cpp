// A local search along the Pareto frontier of time against memory, from its small end.

#include "passes/planner/Search.h"

#include <set>
#include <utility>

namespace zerocc::planner {
namespace {

/// A plan advances the frontier only if it is this much faster than every smaller plan on it.
constexpr double kWorthwhile = 1.001;

/// A plan with its estimate. Candidates are ordered by memory, then by time.
struct Candidate {
  int64_t bytes;
  double seconds;
  Settings settings;

  bool operator<(const Candidate &other) const {
    return std::tie(bytes, seconds, settings) <
           std::tie(other.bytes, other.seconds, other.settings);
  }
};

/// Searches the plans of one stage.
class FrontierSearch {
public:
  /// No plan offloads more than `mostOffloaded`, which is itself one of them.
  FrontierSearch(SearchSpace &space, int stage, std::optional<Settings> mostOffloaded)
      : space(space), stage(stage), mostOffloaded(mostOffloaded) {}

  /// Every plan that it has seen, smallest first.
  std::set<Candidate> run(int64_t limit) && {
    visitStartingPlans();

    while (!pending.empty() && pending.begin()->bytes <= limit) {
      auto [bytes, seconds, settings] = pending.extract(pending.begin()).value();
      if (advancesFrontier(bytes, seconds))
        for (int knob = 0; knob < KnobCount; ++knob)
          tryNeighbours(settings, static_cast<Knob>(knob));
    }
    return std::move(seen);
  }

private:
  Range rangeOf(Knob knob) const {
    Range range = space.rangeOf(stage, knob);
    if (mostOffloaded && (knob == OffloadState || knob == OffloadWeights))
      range.highest = std::clamp(mostOffloaded->knobs[knob], range.lowest, range.highest);
    return range;
  }

  /// Every variant and bucket size, with each share and recomputation at either extreme.
  std::set<Settings> findCorners() const {
    std::set<Settings> corners{Settings{stage}};
    for (Knob knob : {Variant, Size, Recompute, Keep, Resident, Defer, Secondary, OffloadState,
                      OffloadWeights}) {
      Range range = rangeOf(knob);
      int stride = knob == Variant || knob == Size ? 1 : std::max(1, range.highest - range.lowest);
      for (const Settings &corner : std::exchange(corners, {}))
        for (int value = range.lowest; value <= range.highest; value += stride)
          corners.insert(corner.with(knob, value));
    }
    return corners;
  }

  /// One starting plan is too few: while the link is the bottleneck, no single move may gain.
  void visitStartingPlans() {
    if (mostOffloaded && mostOffloaded->stage == stage)
      visit(*mostOffloaded);
    for (bool recompute : {false, true})
      visit(space.fixedPolicy(stage, recompute));

    std::set<Settings> corners = findCorners();
    Settings smallest = *std::ranges::min_element(
        corners, {}, [&](const Settings &corner) { return space.estimateOf(corner).bytes; });

    // In a shallow model, recomputing everything at once is not the least memory.
    Range levels = rangeOf(Recompute);
    for (int level = levels.lowest; level <= levels.highest; ++level)
      visit(smallest.with(Recompute, level));

    constexpr int kAmpleOverlap = Overlap::kTimed + 1;
    for (Settings corner : corners)
      for (int overlap : {Overlap::kNone, kAmpleOverlap}) {
        for (Knob knob : {Gathers, Reductions, Updates})
          corner.knobs[knob] = std::min(overlap, rangeOf(knob).highest);
        visit(corner);
      }
  }

  /// Puts a plan on the frontier if it belongs there, in place of those that it beats.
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

    for (int direction : {-1, 1}) {
      int end = direction < 0 ? range.lowest : range.highest;

      // Strides double, to cross plateaus on which a knob changes little or nothing.
      for (int stride = 1, value = settings.knobs[knob]; value != end; stride *= 2) {
        value = std::clamp(settings.knobs[knob] + direction * stride, range.lowest, range.highest);
        Estimate there = visit(settings.with(knob, value));

        bool gainsTooLittle =
            there.seconds < here.seconds && here.seconds <= there.seconds * kWorthwhile;
        bool isOnPlateau = there == here || gainsTooLittle;
        if (stride > 1 && !isOnPlateau)
          break;
      }
    }
  }

  Estimate visit(const Settings &settings) {
    Estimate estimate = space.estimateOf(settings);
    Candidate candidate{.bytes = estimate.bytes, .seconds = estimate.seconds, .settings = settings};
    if (seen.insert(candidate).second)
      pending.insert(candidate);
    return estimate;
  }

  SearchSpace &space;
  int stage;
  std::optional<Settings> mostOffloaded;

  /// The plans that have been estimated, and those of them that are still to be examined.
  std::set<Candidate> seen, pending;
  /// The time of the plans whose neighbours were tried, by their bytes; it only falls.
  std::map<int64_t, double> frontier;
};

Choice searchStages(SearchSpace &space, int lowest, int highest,
                    std::optional<Settings> mostOffloaded = {}) {
  const Problem &problem = space.getProblem();
  std::set<Candidate> plans;
  for (int stage = lowest; stage <= highest; ++stage)
    plans.merge(FrontierSearch(space, stage, mostOffloaded).run(problem.options.memoryLimit));

  // If nothing fits, this leaves the smallest plan to be chosen.
  double fastest = plans.begin()->seconds;
  for (auto [bytes, seconds, settings] : plans)
    if (bytes <= problem.options.memoryLimit)
      fastest = std::min(fastest, seconds);

  Settings settings = std::ranges::find_if(plans, [&](const Candidate &plan) {
                        return plan.seconds <= fastest * kTimeTolerance;
                      })->settings;

  // Overlapping updates takes memory on the host, which no estimate shows, so it must gain time.
  while (settings.knobs[Updates] > 0) {
    Settings fewer = settings.with(Updates, settings.knobs[Updates] - 1);
    if (space.estimateOf(fewer).seconds > fastest * kTimeTolerance)
      break;
    settings = fewer;
  }
  return {settings, space.estimateOf(settings), fastest};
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
  const StepOptions &options = space.getProblem().options;
  int lowest = options.stage.value_or(0), highest = options.stage.value_or(3);

  if (options.longRows) {
    std::vector<Choice> choices;
    for (int stage = lowest; stage <= highest; ++stage)
      choices.push_back(searchLongRows(space, stage));
    return std::ranges::min(choices, {}, [&](const Choice &each) {
      return std::pair(std::max(each.estimate.bytes, options.memoryLimit), each.estimate.seconds);
    });
  }

  Choice choice = searchStages(space, lowest, highest);
  if (choice.estimate.bytes > options.memoryLimit && space.allowOffload())
    return searchStages(space, lowest, highest, offloadUntilItFits(space, choice.settings));
  return choice;
}

Choice searchStage(SearchSpace &space, int stage) {
  return space.getProblem().options.longRows ? searchLongRows(space, stage)
                                             : searchStages(space, stage, stage);
}

Choice follow(SearchSpace &space, const Settings &longest) {
  auto rangeOf = [&](Knob knob) { return space.rangeOf(longest.stage, knob); };
  auto overlapping = [&](int gathers, int reductions) {
    return longest.with(Gathers, std::min(gathers, rangeOf(Gathers).highest))
        .with(Reductions, std::min(reductions, rangeOf(Reductions).highest));
  };

  std::set<Settings> overlaps{overlapping(longest.knobs[Gathers], longest.knobs[Reductions])};
  for (int level = 0; level < Overlap::kLevels; ++level)
    overlaps.insert(overlapping(level, level));
  for (const Settings &overlap : std::set(overlaps))
    overlaps.insert(overlap.with(OffloadActivations, 0));

  // Ordered by the bytes over the limit, then by time, then by memory.
  std::set<std::tuple<int64_t, double, int64_t, Settings>> plans;
  Range levels = rangeOf(Recompute);
  for (const Settings &overlap : overlaps)
    for (int variant = 0; variant <= rangeOf(Variant).highest; ++variant)
      for (int level = levels.lowest; level <= levels.highest; ++level) {
        Settings settings = overlap.with(Variant, variant).with(Recompute, level);
        Estimate estimate = space.estimateOf(settings);
        if (estimate.overflowsHost && level < levels.highest)
          continue;

        int64_t excess =
            std::max<int64_t>(0, estimate.bytes - space.getProblem().options.memoryLimit);
        plans.emplace(excess, estimate.seconds, estimate.bytes, settings);

        // More recomputation would only be slower.
        if (excess == 0)
          break;
      }

  auto [excess, seconds, bytes, settings] = *plans.begin();
  return {settings, {seconds, bytes}, seconds};
}

Choice chooseFixedPolicy(SearchSpace &space) {
  int stage = space.getProblem().options.stage.value_or(3);
  Settings settings = space.fixedPolicy(stage, /*recompute=*/false);
  if (space.estimateOf(settings).bytes > space.getProblem().options.memoryLimit)
    settings = space.fixedPolicy(stage, /*recompute=*/true);

  Estimate estimate = space.estimateOf(settings);
  return {.settings = settings, .estimate = estimate, .fastest = estimate.seconds};
}

} // namespace zerocc::planner
