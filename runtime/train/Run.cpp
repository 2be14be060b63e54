// Takes a training run from its flags to its exit status.

#include "runtime/train/Run.h"

#include "runtime/train/Trainer.h"

namespace zerocc::runtime {

int runTraining(const plan::Plan &plan, const RunFlags &flags, const BackendFactory &create) {
  std::optional<Job> job;
  auto readInputs = [&](Agreement *others) {
    checkFlags(plan, flags);
    job.emplace(plan, flags, /*isKeeper=*/!others || others->isRankZero());
    if (!others)
      return;
    others->checkData("--data", job->data.fingerprint());
    others->checkData("--eval_data", job->evalData ? job->evalData->fingerprint() : 0);
    others->checkWeights(job->weights.origin(), job->weights.checksum());
    others->checkWeights(job->referenceWeights().origin(), job->referenceWeights().checksum());
  };
  auto train = [&](Device &device, Communicator &communicator, HostChannel &channel) {
    trainRank(*job, device, communicator, channel);
    job.reset(); // a rank's process ends without unwinding, and may hold the folder's lock
  };
  return Ranks(plan, flags, create).run(train, readInputs);
}

} // namespace zerocc::runtime
