// How far the planner's plans lie from the best ones, on graphs small enough to try everything:
// every set of dropped ops, policy of each bucket and pair of overlap levels, at each of the
// planner's bucket sizes.

#include "passes/planner/Search.h"
#include "test/passes/Synthetic.h"

#include <fmt/core.h>

#include <cstdio>
#include <numeric>
#include <set>

using namespace zerocc;
using namespace zerocc::planner;

namespace {

constexpr int kProblems = 12, kLimits = 9;

/// The least time for each size that is faster than every smaller one.
class Frontier {
public:
  void add(Estimate plan) {
    ++tried;
    auto larger = seconds.upper_bound(plan.bytes);
    if (larger != seconds.begin() && std::prev(larger)->second <= plan.seconds)
      return;
    while (larger != seconds.end() && larger->second >= plan.seconds)
      larger = seconds.erase(larger);
    seconds[plan.bytes] = plan.seconds;
  }

  double fastestUnder(int64_t limit) const { return std::prev(seconds.upper_bound(limit))->second; }

  std::map<int64_t, double> seconds;
  int64_t tried = 0;
};

std::vector<BucketPolicy> policiesOf(const Problem &problem, const Bucket &bucket) {
  bool accumulates = problem.options.accumulation > 1, frozen = bucket.kind == TensorKind::Frozen;
  std::vector<BucketPolicy> all{bucket.leanest};
  if (bucket.leanest.residency == Residency::Fetch) {
    all.emplace_back(bucket.leanest).keptForBackward = true;
    if (frozen)
      all.push_back({.residency = Residency::Always});
    else if (accumulates)
      all.emplace_back(bucket.leanest).residency = Residency::Step;
  }
  for (size_t i = 0, count = all.size(); i < count && accumulates && !frozen; ++i)
    all.emplace_back(BucketPolicy(all[i])).deferred = true;
  return all;
}

void tryPolicies(SearchSpace &space, const BucketUses &uses, std::vector<BucketPolicy> &chosen,
                 Frontier &frontier) {
  const Problem &problem = space.getProblem();
  if (chosen.size() < uses.buckets.size()) {
    for (const BucketPolicy &policy : policiesOf(problem, uses.buckets[chosen.size()])) {
      chosen.push_back(policy);
      tryPolicies(space, uses, chosen, frontier);
      chosen.pop_back();
    }
    return;
  }
  // From level 4 on, four typical buckets may wait, which is about all that these models have.
  for (int gathers : {0, 1, 2, 3, 4, Overlap::kLevels - 1}) {
    for (int reductions : {0, 1, 2, 3, 4, Overlap::kLevels - 1}) {
      Schedule schedule = makeSchedule(problem, space.getPricer(), uses, chosen,
                                       {.gathers = gathers, .reductions = reductions});
      frontier.add({.seconds = estimateTime(problem, uses, schedule).seconds,
                    .bytes = estimateMemory(problem, uses, schedule)});
    }
  }
}

Frontier tryEverything(const Problem &problem) {
  const Program &program = problem.train[0];
  // They come first. The planner's checkpoints may be dropped too.
  auto repeatable = std::ranges::count(program.ops, true, &Op::repeatable);
  SearchSpace space(problem);
  Frontier frontier;
  std::set<std::vector<int>> cuts;
  for (int size = 0; size <= space.rangeOf(3, Size).highest; ++size) {
    const std::vector<Bucket> &buckets =
        space.usesOf(Settings{.stage = 3}.with(Size, size)).buckets;
    if (!cuts.insert(bucketOfTensors(problem, buckets)).second)
      continue;
    for (int subset = 0; subset < 1 << repeatable; ++subset) {
      std::vector<bool> dropped(program.ops.size());
      for (int op = 0; op < repeatable; ++op)
        dropped[op] = (subset >> op & 1) != 0;
      Timeline timeline(program, problem.costs, dropped);
      std::vector<BucketPolicy> chosen;
      tryPolicies(space, {problem, timeline, buckets}, chosen, frontier);
    }
  }
  return frontier;
}

Estimate plannedUnder(Problem problem, int64_t limit) {
  problem.options.memoryLimit = limit;
  SearchSpace space(problem);
  return search(space).estimate;
}

void printDistances() {
  fmt::print(
      "| Seed | Layers | Accumulation | Plans tried | Least memory | Mean time | Worst time |\n");
  fmt::print("|---|---|---|---|---|---|---|\n");
  std::vector<double> all;
  for (int seed = 0; seed < kProblems; ++seed) {
    Draw draw(seed);
    // Accumulation triples each bucket's policies, so only one layer is affordable with it.
    int64_t layers = seed % 4 == 3 ? 2 : 1;
    Problem problem = drawProblem(draw, 1);
    if (layers == 2) {
      Problem deeper = layeredProblem({.layers = 2, .tokens = draw.among({256, 2048, 8192})});
      deeper.costs.rates = problem.costs.rates;
      problem = deeper;
    }
    Frontier best = tryEverything(problem);
    int64_t least = plannedUnder(problem, 0).bytes;
    int64_t most = std::max(least, best.seconds.rbegin()->first);
    std::vector<double> excess;
    for (int step = 0; step < kLimits; ++step) {
      int64_t limit = least + (most - least) * step / (kLimits - 1);
      excess.push_back(100 * (plannedUnder(problem, limit).seconds / best.fastestUnder(limit) - 1));
    }
    all.insert(all.end(), excess.begin(), excess.end());
    fmt::print("| {} | {} | {} | {} | {:+.1f}% | {:+.1f}% | {:+.1f}% |\n", seed, layers,
               problem.options.accumulation, best.tried,
               100 * (static_cast<double>(least) / best.seconds.begin()->first - 1),
               std::reduce(excess.begin(), excess.end()) / kLimits, std::ranges::max(excess));
  }
  std::ranges::sort(all);
  fmt::print("\nOver {} limits: median {:+.1f}%, mean {:+.1f}%, worst {:+.1f}%.\n", all.size(),
             all[all.size() / 2], std::reduce(all.begin(), all.end()) / all.size(), all.back());
}

} // namespace

int main() {
  try {
    printDistances();
  } catch (const std::exception &error) {
    std::fputs(error.what(), stderr);
    return 1;
  }
}
