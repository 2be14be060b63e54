// A micro-batch in the order in which it runs, once some activations are dropped and recomputed.
// An op's place in that order is its position; a recomputed op has two.

#ifndef ZEROCC_PASSES_PLANNER_TIMELINE_H
#define ZEROCC_PASSES_PLANNER_TIMELINE_H

#include "passes/planner/Problem.h"

namespace zerocc::planner {

/// Ever larger sets of forward ops whose results the backward pass computes again, from none to all
/// but the checkpoints. Those that save the most bytes a second come first. Checkpoints that may
/// go to the host, or that lie between tiles, are made in `everyLayer`.
std::vector<std::vector<bool>> recomputationLevels(const Program &program, bool everyLayer = false);

/// A saved activation that waits on the host. Its copy there starts after position `produced`, and
/// is awaited after `awaited`. The copy back starts before `restored`, for the op at `needed`.
struct Eviction {
  int activation;
  int64_t bytes;
  /// Of each copy.
  double seconds;
  int produced, awaited, restored, needed;
};

struct Timeline {
  /// Each dropped op that the backward pass needs runs again just before it is first needed.
  /// The earliest saved activations go to the host, up to `evictedShare` of all that can.
  Timeline(const Program &program, const CostModel &costs, const std::vector<bool> &dropped,
           double evictedShare = 0);

  struct Run {
    int op;
    bool repeat;
  };

  int size() const { return std::ssize(runs); }
  const Op &at(int position) const { return program.ops[runs[position].op]; }
  bool isBackward(int position) const { return runs[position].repeat || at(position).backward; }

  const Program &program;

  // Each of these has an element a position.
  std::vector<Run> runs;
  /// On the compute stream, so 0 for a collective.
  std::vector<double> seconds;
  /// The position that first needs the op's results, or else the last.
  std::vector<int> firstUse;
  /// What is alive while the op runs, and once it has run.
  std::vector<int64_t> activationBytes, activationBytesAfter;

  /// The positions of the collectives.
  std::vector<int> collectives;
  /// When each run would start if nothing waited, and then the end.
  std::vector<double> idealStart;

  /// In order of `produced`; and their indices in order of `restored`.
  std::vector<Eviction> evictions;
  std::vector<size_t> restoreOrder;

  /// The last position that starts by `time`.
  int positionAt(double time) const;

private:
  void findFirstUses();
  void measureActivations();
};

/// Needs all of the timeline but its memory.
std::vector<Eviction> chooseEvictions(const Timeline &timeline, const CostModel &costs,
                                      double share);

/// Adds up bytes that are held over ranges of time.
class MemoryProfile {
public:
  explicit MemoryProfile(int length) : changes(length + 1) {}

  /// `first` to `last`, both included.
  void hold(int first, int last, int64_t bytes) {
    if (first > last)
      return;
    changes[first] += bytes;
    changes[last + 1] -= bytes;
  }

  /// How much more is held at `time` than just before.
  int64_t changeAt(int time) const { return changes[time]; }

  /// What is held at each time.
  std::vector<int64_t> totals() &&;

private:
  std::vector<int64_t> changes;
};

} // namespace zerocc::planner

#endif // ZEROCC_PASSES_PLANNER_TIMELINE_H
