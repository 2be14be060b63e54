// Orders a micro-batch's ops with their repeats, and measures its activations.

#include "passes/planner/Timeline.h"

#include <numeric>
#include <set>

namespace zerocc::planner {
namespace {

/// The dropped ops that `user` needs, directly or through each other, and that have not been
/// repeated yet. Marks them as repeated.
std::set<int> takeMissingProducers(const Program &program, int user,
                                   const std::vector<bool> &dropped, std::vector<bool> &repeated) {
  std::set<int> missing;
  for (std::vector<int> pending{user}; !pending.empty();) {
    const Op &op = program.ops[pending.back()];
    pending.pop_back();

    auto need = [&](int producer) {
      if (dropped[producer] && !repeated[producer]) {
        repeated[producer] = true;
        missing.insert(producer);
        pending.push_back(producer);
      }
    };
    for (int input : op.inputs)
      need(program.activations[input].producer);
    std::ranges::for_each(op.partners, need);
  }
  return missing;
}

/// The repeated ops whose first run nothing needs any more, and so goes. The loss is computed in
/// the backward pass, so this holds for all that comes after the last checkpoint.
std::vector<bool> findMovedOps(const Program &program, std::vector<bool> repeated) {
  std::vector<bool> isMoved = std::move(repeated);
  for (int op = static_cast<int>(program.ops.size()) - 1; op >= 0; --op)
    if (!program.ops[op].backward && !isMoved[op])
      for (int input : program.ops[op].inputs)
        isMoved[program.activations[input].producer] = false;
  return isMoved;
}

std::vector<Timeline::Run> orderRuns(const Program &program, const std::vector<bool> &dropped) {
  std::vector<Timeline::Run> runs;
  std::vector<bool> repeated(program.ops.size());
  for (int op = 0; op < std::ssize(program.ops); ++op) {
    if (program.ops[op].backward)
      for (int producer : takeMissingProducers(program, op, dropped, repeated))
        runs.push_back({producer, /*repeat=*/true});
    runs.push_back({op, /*repeat=*/false});
  }

  std::vector<bool> isMoved = findMovedOps(program, repeated);
  std::erase_if(runs, [&](Timeline::Run run) { return !run.repeat && isMoved[run.op]; });
  return runs;
}

} // namespace

std::vector<int64_t> MemoryProfile::totals() && {
  changes.pop_back();
  std::partial_sum(changes.begin(), changes.end(), changes.begin());
  return std::move(changes);
}

Timeline::Timeline(const Program &program, const CostModel &costs, const std::vector<bool> &dropped,
                   double evictedShare)
    : program(program), runs(orderRuns(program, dropped)), idealStart{0} {
  for (int position = 0; position < size(); ++position) {
    if (at(position).collective)
      collectives.push_back(position);

    bool computes = position + 1 < size() && !at(position).collective;
    seconds.push_back(computes ? costs.seconds(at(position).work) : 0);
    idealStart.push_back(idealStart.back() + seconds.back());
  }

  findFirstUses();
  if (evictedShare > 0)
    evictions = chooseEvictions(*this, costs, evictedShare);

  restoreOrder.resize(evictions.size());
  std::iota(restoreOrder.begin(), restoreOrder.end(), 0);
  std::ranges::sort(restoreOrder, {},
                    [&](size_t i) { return std::pair(evictions[i].restored, i); });
  measureActivations();
}

int Timeline::positionAt(double time) const {
  auto later = std::ranges::upper_bound(idealStart, time);
  return std::max<int>(0, later - idealStart.begin() - 1);
}

void Timeline::findFirstUses() {
  firstUse.assign(size(), size() - 1);
  std::vector<int> latestRun(program.ops.size());

  for (int position = 0; position < size(); ++position) {
    for (int input : at(position).inputs) {
      int &use = firstUse[latestRun[program.activations[input].producer]];
      use = std::min(use, position);
    }
    latestRun[runs[position].op] = position;
  }
}

void Timeline::measureActivations() {
  struct Lifetime {
    int first = 0, last = -1, uses = 0;
  };
  std::vector<Lifetime> lifetimes(program.activations.size());
  MemoryProfile during(size()), after(size());

  auto endLifetime = [&](int activation) {
    auto [first, last, uses] = lifetimes[activation];
    int64_t bytes = program.activations[activation].bytes;
    // An op that writes over its input holds only its result.
    bool isOverwritten = uses == 1 && at(last).reused == activation;
    during.hold(first, isOverwritten ? last - 1 : last, bytes);
    after.hold(first, last - 1, bytes);
  };

  for (int position = 0; position < size(); ++position) {
    const Op &op = at(position);
    // A collective reads its input until compute waits for the result.
    int readUntil = op.collective ? firstUse[position] : position;
    for (int input : op.inputs) {
      lifetimes[input].last = std::max(lifetimes[input].last, readUntil);
      ++lifetimes[input].uses;
    }

    // A repeat starts a second lifetime.
    for (int output : op.outputs) {
      endLifetime(output);
      lifetimes[output] = {position, position};
    }
  }
  for (int activation = 0; activation < std::ssize(lifetimes); ++activation)
    endLifetime(activation);

  for (const Eviction &eviction : evictions) {
    during.hold(eviction.awaited + 1, eviction.restored - 1, -eviction.bytes);
    after.hold(eviction.awaited + 1, eviction.restored - 2, -eviction.bytes);
  }

  activationBytes = std::move(during).totals();
  activationBytesAfter = std::move(after).totals();
}

} // namespace zerocc::planner
