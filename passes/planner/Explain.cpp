// Words each decision of a plan, with the time and memory of its alternatives as the reason.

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
    explainBuckets();
    explainGathers();
    explainKnob("reduced once a step", Defer,
                describeShare([](const BucketPolicy &policy) { return policy.deferred; }));
    explainKnob("gathered again within a group (hpZ)", Secondary,
                describeShare([](const BucketPolicy &policy) { return policy.secondary; }));
    explainOffload();
    explainKnob("reductions", Reductions, describeReductions(), "no overlap",
                "the longest overlap");
    explainRecomputation();
    explainVariant();
    explainLongRows();
    return std::move(explanations);
  }

private:
  using Alternatives = std::vector<std::pair<std::string, Settings>>;

  Range range(Knob knob) const { return space.rangeOf(choice.settings.stage, knob); }
  Settings choiceWith(Knob knob, int value) const { return choice.settings.with(knob, value); }

  void explainBuckets() {
    add("buckets", describeBuckets(),
        compare({{"the smallest", choiceWith(Size, 0)},
                 {"the largest", choiceWith(Size, range(Size).highest - 1)},
                 {"one a layer", choiceWith(Size, range(Size).highest)}}));
  }

  void explainGathers() {
    explainKnob("gathers", Gathers, describeGathers(), "no prefetch", "the deepest prefetch");
    explainKnob("kept for backward", Keep, describeShare([](const BucketPolicy &policy) {
                  return policy.keptForBackward || policy.residency != Residency::Fetch;
                }));
    explainKnob("kept between micro-batches", Resident,
                describeShare([](const BucketPolicy &policy) {
                  return policy.residency != Residency::Fetch;
                }));
  }

  void explainOffload() {
    explainKnob("optimizer state offloaded", OffloadState, describeOffload());
    explainKnob("weights offloaded", OffloadWeights, describeShare([](const BucketPolicy &policy) {
                  return policy.weights != Place::Device;
                }));
    explainKnob("offloaded updates", Updates, fmt::format("{} at once", schedule.updateOverlap + 1),
                "one at once", "three at once");
  }

  void explainLongRows() {
    if (int64_t tiles = uses.timeline.program.tiles; tiles > 1)
      add("tiles", fmt::format("{} in each micro-batch", tiles),
          problem.options.reproducible ? "under --reproducible they depend on the shapes alone"
                                       : "whole rows do not fit");

    int64_t evicted = 0;
    for (const Eviction &eviction : uses.timeline.evictions)
      evicted += eviction.bytes;
    explainKnob("activations offloaded", OffloadActivations,
                evicted > 0 ? formatBytes(evicted) : "none");
    explainKnob("gradients offloaded", OffloadGradients,
                describeShare([](const BucketPolicy &policy) { return policy.hostGradient; }));
  }

  void explainRecomputation() {
    add("recomputation", describeRecomputation(),
        problem.options.recompute ? "--gradient_checkpointing fixes it"
                                  : compareEnds(Recompute, "none", "all"));
  }

  void add(std::string subject, std::string chosen, std::string reason) {
    explanations.push_back({std::move(subject), std::move(chosen), std::move(reason)});
  }

  /// Explains a knob by its two ends, named `least` and `most`, unless it can only be off.
  void explainKnob(std::string subject, Knob knob, std::string chosen, std::string least = "none",
                   std::string most = "all") {
    if (range(knob).lowest > 0)
      add(std::move(subject), std::move(chosen), "the config fixes it");
    else if (range(knob).highest > 0)
      add(std::move(subject), std::move(chosen),
          compareEnds(knob, std::move(least), std::move(most)));
  }

  std::string describeAlternative(const std::string &name, Estimate other) const {
    int64_t extra = other.bytes - choice.estimate.bytes;
    bool overflows = !other.fits(problem.options.memoryLimit);
    return fmt::format("{}: {:+.1f}% time, {}{}{}", name,
                       100 * (other.seconds / choice.estimate.seconds - 1), extra < 0 ? '-' : '+',
                       formatBytes(std::abs(extra)), overflows ? ", which does not fit" : "");
  }

  /// Alternatives that come to the same as the choice are left out.
  std::string compare(const Alternatives &alternatives) {
    std::vector<std::string> parts;
    for (const auto &[name, settings] : alternatives)
      if (Estimate other = space.estimateOf(settings); other != choice.estimate)
        parts.push_back(describeAlternative(name, other));
    return parts.empty() ? "the bounds and shapes leave no other choice"
                         : fmt::format("{}", fmt::join(parts, "; "));
  }

  std::string compareEnds(Knob knob, std::string least, std::string most) {
    return compare({{std::move(least), choiceWith(knob, range(knob).lowest)},
                    {std::move(most), choiceWith(knob, range(knob).highest)}});
  }

  std::string compareStages() const {
    if (problem.options.stage)
      return "the config fixes it";
    std::vector<std::string> parts;
    for (int stage = 0; stage <= 3; ++stage)
      if (stage != choice.settings.stage)
        parts.push_back(describeAlternative(fmt::format("stage {}", stage),
                                            searchStage(space, stage).estimate));
    return fmt::format("{}", fmt::join(parts, "; "));
  }

  void explainVariant() {
    Alternatives others;
    for (int variant = 0; variant <= range(Variant).highest; ++variant)
      others.emplace_back(problem.train[variant].description, choiceWith(Variant, variant));

    if (const std::string &chosen = uses.timeline.program.description; !chosen.empty())
      add("loss", chosen,
          problem.options.reproducible ? "under --reproducible it depends on the shapes alone"
                                       : compare(others));
  }

  /// The share of the weights for whose policy the predicate holds.
  template <typename Predicate>
  std::string describeShare(Predicate holds) const {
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
    return fmt::format(
        "{}; the host updates {} of the {} buckets, and the device the rest",
        describeShare([](const BucketPolicy &policy) { return policy.state != Place::Device; }),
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

} // namespace

std::vector<Explanation> explain(SearchSpace &space, const Choice &choice) {
  return Explainer(space, choice).run();
}

} // namespace zerocc::planner
