// What a run writes and says once its model is saved.

#ifndef ZEROCC_RUNTIME_TRAIN_CLOSING_H
#define ZEROCC_RUNTIME_TRAIN_CLOSING_H

#include "runtime/exec/StepTally.h"
#include "runtime/train/BestModel.h"

namespace zerocc::runtime {

/// One rank's view of a finished run.
struct Closing {
  const Job &job;
  HostChannel &channel;
  int rank;

  int64_t lastStep, skippedSteps;
  const StepTally &tally;
  const BestModel &best;
  /// Only a GPU has one.
  std::optional<Footprint> footprint;
  /// On the clock, since the first step of this run.
  double seconds;

  /// Writes run.json, Trainer's files and the plots, and prints a summary. All ranks call it.
  void report() const;

private:
  uint64_t mostOfAnyRank(uint64_t own) const;
  void writeRunSummary() const;
  void reportResults() const;
};

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_TRAIN_CLOSING_H
