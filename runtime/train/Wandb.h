// Logs a run's scalars to Weights & Biases, through its own Python package.

#ifndef ZEROCC_RUNTIME_TRAIN_WANDB_H
#define ZEROCC_RUNTIME_TRAIN_WANDB_H

#include "runtime/data/BackgroundTool.h"
#include "runtime/train/Dashboard.h"
#include "runtime/train/Job.h"

namespace zerocc::runtime {

class Wandb final : public Dashboard {
public:
  explicit Wandb(const Job &job);

  void write(int64_t step, const std::vector<Scalar> &scalars) override;
  void finish(double seconds) override;

private:
  BackgroundTool tool;
  std::function<double(int64_t)> epochsAfter;
};

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_TRAIN_WANDB_H
