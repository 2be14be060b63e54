// Feeds batches to the device while it works.

#ifndef ZEROCC_RUNTIME_TRAIN_FEEDER_H
#define ZEROCC_RUNTIME_TRAIN_FEEDER_H

#include "runtime/exec/Executor.h"
#include "runtime/train/Rewards.h"

#include <array>

namespace zerocc::runtime {

/// Runs programs on batches, with the host up to one batch ahead of the device. Inputs go up and
/// decisions come down on stream 0, through two pinned slots that take turns.
class Feeder {
public:
  struct Result {
    kernels::StepDecision decision;
    /// From the device's start on the batch to its end, whenever the host reads it.
    double seconds;
    /// With preferences: the global batch's rows in order, and their totals.
    std::vector<ScoredAnswer> answers = {};
    Rewards rewards = {};
  };

  Feeder(const plan::Plan &plan, Device &device, const Arena &arena, int rank);

  /// Issues `program` on the selected batch, whose rows it must hold, without waiting. At most one
  /// other may be pending. Unless it `maySkip` them, ops that need more labels than there are run
  /// too.
  void issue(const Program &program, const Batches &batches, bool maySkip = true);

  /// The oldest result, if taking it is needed to free a slot or costs no wait; with `drain`, if
  /// there is one at all.
  std::optional<Result> take(bool drain);

private:
  struct Slot {
    std::vector<std::pair<const plan::Input *, std::byte *>> inputs;
    const kernels::StepDecision *decision = nullptr;
    const kernels::RowScores *scores = nullptr;
    /// Of the batch that is in flight.
    std::vector<Answer> answers;
    float kl = 0;
    Event started{}, finished{};
    std::vector<Task> before, after;
  };

  std::vector<ScoredAnswer> scoredAnswers(const Slot &slot) const;

  const plan::Plan &plan;
  Device &device;
  int batchIndex;
  std::array<Slot, 2> slots;
  size_t issued = 0, taken = 0;
};

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_TRAIN_FEEDER_H
