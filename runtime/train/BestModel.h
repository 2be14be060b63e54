// Follows the lowest evaluation loss, for early stopping and for the model that a run ends with.

#ifndef ZEROCC_RUNTIME_TRAIN_BESTMODEL_H
#define ZEROCC_RUNTIME_TRAIN_BESTMODEL_H

#include "runtime/Backend.h"
#include "runtime/train/Job.h"

namespace zerocc::runtime {

/// Every rank has one. All see the same losses, and so stop at the same step.
class BestModel {
public:
  explicit BestModel(const Job &job) : job(job) {}

  /// Takes over from the job's checkpoint, if it has one. All ranks call it.
  void resume(HostChannel &channel, int rank);

  void record(int64_t step, double loss);

  bool isAt(int64_t step) const { return evaluation && evaluation->step == step; }
  bool isOutOfPatience() const;

  /// None until a loss has been finite.
  std::optional<BestEvaluation> evaluation;
  /// Of that step; empty if none was saved. Only rank 0 keeps it up to date.
  std::filesystem::path checkpoint;

private:
  const Job &job;
};

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_TRAIN_BESTMODEL_H
