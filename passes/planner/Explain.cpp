// Words the planner's reasons, and finds the bounds of a config that cost time.

#include "passes/planner/Explain.h"

#include "runtime/base/Format.h"

#include <fmt/format.h>

#include <cmath>

namespace zerocc::planner {
namespace {

class Explainer {
public:
  Explainer(SearchSpace &space, const Choice &choice)
      : space(space), problem(space.getProblem()), choice(choice),
        uses(space.usesOf(choice.settings)), schedule(space.scheduleOf(choice.settings)) {}

  std::vector<Explanation> run() {
    add("stage", std::to_string(choice.settings.stage), compareStages());
    add("buckets", describeBuckets(),
        compare({{"the smallest", moved(Size, 0)},
                 {"the largest", moved(Size, range(Size).highest - 1)},
                 {"one a layer", moved(Size, range(Size).highest)}}));
    addLevel("gathers", Gathers, describeGathers(), "no prefetch", "the deepest prefetch");
    addLevel("kept for backward", Keep, share([](const BucketPolicy &t) {
               return t.keptForBackward || t.residency != Residency::Fetch;
             }));
    addLevel("kept between micro-batches", Resident,
             share([](const BucketPolicy &t) { return t.residency != Residency::Fetch; }));
    addLevel("reduced once a step", Defer, share([](const BucketPolicy &t) { return t.deferred; }));
    addLevel("gathered again within a group (hpZ)", Secondary,
             share([](const BucketPolicy &t) { return t.secondary; }));
    addLevel("optimizer state offloaded", OffloadState, describeOffload());
    addLevel("weights offloaded", OffloadWeights,
             share([](const BucketPolicy &t) { return t.weights != Place::Device; }));
    addLevel("offloaded updates", Updates, fmt::format("{} at once", schedule.updateOverlap + 1),
             "one at once", "three at once");
    addLevel("reductions", Reductions, describeReductions(), "no overlap", "the longest overlap");
    add("recomputation", describeRecomputation(),
        problem.options.recompute ? "--gradient_checkpointing fixes it"
                                  : compareEnds(Recompute, "none", "all"));
    explainVariant();
    return std::move(explanations);
  }

private:
  using Alternatives = std::vector<std::pair<std::string, Settings>>;

  Range range(Knob knob) const { return space.rangeOf(choice.settings.stage, knob); }
  Settings moved(Knob knob, int value) const { return choice.settings.with(knob, value); }

  void add(std::string subject, std::string chosen, std::string reason) {
    explanations.push_back({std::move(subject), std::move(chosen), std::move(reason)});
  }

  void addLevel(std::string subject, Knob knob, std::string chosen, std::string least = "none",
                std::string most = "all") {
    if (range(knob).lowest > 0)
      add(std::move(subject), std::move(chosen), "the config fixes it");
    else if (range(knob).highest > 0)
      add(std::move(subject), std::move(chosen),
          compareEnds(knob, std::move(least), std::move(most)));
  }

  std::string against(const std::string &name, Estimate other) const {
    int64_t extra = other.bytes - choice.estimate.bytes;
    bool overflows = other.bytes > problem.options.memoryLimit;
    return fmt::format("{}: {:+.1f}% time, {}{}{}", name,
                       100 * (other.seconds / choice.estimate.seconds - 1), extra < 0 ? '-' : '+',
                       formatBytes(std::abs(extra)), overflows ? ", which does not fit" : "");
  }

  std::string compare(const Alternatives &alternatives) {
    std::vector<std::string> parts;
    for (const auto &[name, settings] : alternatives)
      if (Estimate other = space.estimateOf(settings); other != choice.estimate)
        parts.push_back(against(name, other));
    return parts.empty() ? "the bounds and shapes leave no other choice"
                         : fmt::format("{}", fmt::join(parts, "; "));
  }

  std::string compareEnds(Knob knob, std::string least, std::string most) {
    return compare({{std::move(least), moved(knob, range(knob).lowest)},
                    {std::move(most), moved(knob, range(knob).highest)}});
  }

  std::string compareStages() const {
    if (problem.options.stage)
      return "the config fixes it";
    std::vector<std::string> parts;
    for (int stage = 0; stage <= 3; ++stage)
      if (stage != choice.settings.stage)
        parts.push_back(
            against(fmt::format("stage {}", stage), searchStage(space, stage).estimate));
    return fmt::format("{}", fmt::join(parts, "; "));
  }

  void explainVariant() {
    Alternatives others;
    for (int variant = 0; variant <= range(Variant).highest; ++variant)
      others.emplace_back(problem.train[variant].description, moved(Variant, variant));
    if (const std::string &chosen = uses.timeline.program.description; !chosen.empty())
      add("loss", chosen,
          problem.options.reproducible ? "under --reproducible it depends on the shapes alone"
                                       : compare(others));
  }

  template <typename Predicate>
  std::string share(Predicate holds) const {
    int64_t chosen = 0, total = 0;
    for (size_t i = 0; i < uses.buckets.size(); ++i) {
      total += uses.buckets[i].elements;
      chosen += holds(schedule.policies[i]) ? uses.buckets[i].elements : 0;
    }
    return fmt::format("{:.0f}% of the weights", 100.0 * chosen / total);
  }

  std::string describeBuckets() const {
    std::vector<int64_t> bytes;
    bytes.reserve(uses.buckets.size());
    for (const Bucket &bucket : uses.buckets)
      bytes.push_back(bucket.elements * problem.weightType.getIntOrFloatBitWidth() / 8);
    std::ranges::sort(bytes);
    return fmt::format("{}, typically {} and at most {}", bytes.size(),
                       formatBytes(bytes[bytes.size() / 2]), formatBytes(bytes.back()));
  }

  std::string describeOffload() const {
    auto onHost = std::ranges::count(schedule.policies, true, &BucketPolicy::hostUpdate);
    return fmt::format("{}; the host updates {} of the {} buckets, and the device the rest",
                       share([](const BucketPolicy &t) { return t.state != Place::Device; }),
                       onHost, uses.buckets.size());
  }

  std::string describeGathers() const {
    const std::vector<double> &start = uses.timeline.idealStart;
    double lead = 0;
    for (const Fetch &fetch : schedule.fetches)
      lead += (start[fetch.first] - start[fetch.start]) / schedule.fetches.size();
    return fmt::format("started {:.3g} ms of compute ahead, on average", 1e3 * lead);
  }

  std::string describeReductions() const {
    const std::vector<double> &start = uses.timeline.idealStart;
    double lag = 0;
    for (const Reduction &reduction : schedule.reductions)
      lag +=
          (start[reduction.awaited + 1] - start[reduction.ready + 1]) / schedule.reductions.size();
    return fmt::format("awaited {:.3g} ms of compute later, on average", 1e3 * lag);
  }

  std::string describeRecomputation() const {
    const Timeline &timeline = uses.timeline;
    int repeats = 0;
    double seconds = 0;
    for (int position = 0; position < timeline.size(); ++position)
      if (timeline.runs[position].repeat) {
        ++repeats;
        seconds += timeline.seconds[position];
      }
    return repeats == 0 ? "none"
                        : fmt::format("{} forward ops, {:.1f}% of the compute", repeats,
                                      100 * seconds / timeline.idealStart.back());
  }

  SearchSpace &space;
  const Problem &problem;
  const Choice &choice;
  const BucketUses &uses;
  Schedule schedule;
  std::vector<Explanation> explanations;
};

struct BoundKey {
  const char *name;
  std::optional<int64_t> SizeBounds::*bound;
};

constexpr BoundKey kBoundKeys[] = {
    {"reduce_bucket_size", &SizeBounds::reduceBucket},
    {"allgather_bucket_size", &SizeBounds::allGatherBucket},
    {"stage3_prefetch_bucket_size", &SizeBounds::prefetch},
    {"stage3_max_live_parameters", &SizeBounds::maxLive},
    {"stage3_max_reuse_distance", &SizeBounds::maxReuseDistance},
    {"stage3_param_persistence_threshold", &SizeBounds::parameterPersistence},
    {"stage3_model_persistence_threshold", &SizeBounds::modelPersistence},
};

} // namespace

std::vector<Explanation> explain(SearchSpace &space, const Choice &choice) {
  return Explainer(space, choice).run();
}

std::optional<std::string> findCostlyBounds(const SearchSpace &bounded, const Choice &choice) {
  const Problem &problem = bounded.getProblem();
  constexpr double kCostly = 0.02;
  std::vector<BoundKey> given;
  std::ranges::copy_if(kBoundKeys, std::back_inserter(given), [&](BoundKey key) {
    return (problem.options.bounds.*key.bound).has_value();
  });
  if (given.empty())
    return {};

  Problem unbounded = problem;
  unbounded.options.bounds = {};
  SearchSpace freeSpace(unbounded, bounded);
  Choice best = search(freeSpace);
  auto gainOver = [&](double seconds) { return 1 - seconds / choice.estimate.seconds; };
  if (gainOver(best.estimate.seconds) <= kCostly ||
      best.estimate.bytes > problem.options.memoryLimit)
    return {};

  // A bound is to blame if putting it back, alone, spoils the free plan. That finds bounds which
  // hide each other, as the live and reuse bounds do.
  std::vector<std::string> blamed;
  for (BoundKey key : given) {
    Problem single = unbounded;
    single.options.bounds.*key.bound = problem.options.bounds.*key.bound;
    SearchSpace space(single, bounded);
    auto spoils = [&](Estimate estimate) {
      return estimate.seconds * (1 - kCostly) > best.estimate.seconds ||
             estimate.bytes > problem.options.memoryLimit;
    };
    if (spoils(space.estimateOf(best.settings)) && spoils(search(space).estimate))
      blamed.push_back(fmt::format("'{}'", key.name));
  }
  if (blamed.empty())
    for (BoundKey key : given)
      blamed.push_back(fmt::format("'{}'", key.name));
  return {fmt::format("the config's {} {} the plan back; with \"auto\" the step is predicted to "
                      "take {:.1f}% less time",
                      fmt::join(blamed, " and "), blamed.size() > 1 ? "hold" : "holds",
                      100 * gainOver(best.estimate.seconds))};
}

} // namespace zerocc::planner
