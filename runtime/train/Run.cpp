#include "runtime/train/Run.h"

#include "runtime/train/Trainer.h"

#include <fcntl.h>
#include <sys/file.h>

namespace zerocc::runtime {
namespace {

/// Two jobs in one folder would move and remove each other's checkpoints. A file system that has no
/// locks gives another error, and goes unguarded.
Descriptor lockOutput(const RunFlags &flags) {
  Descriptor folder(open(flags.outputDir.c_str(), O_RDONLY | O_CLOEXEC));
  // A job that was just killed may still be freeing its memory.
  double patience = std::min(5.0, flags.timeoutSeconds / 2);
  for (Naps naps; flock(folder.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
       naps.until({}))
    if (naps.total() > patience)
      fail("'--output_dir' is '{}', where another job is training; stop that job, or name another "
           "folder",
           flags.outputDir);
  return folder;
}

} // namespace

int runTraining(const plan::Plan &plan, const RunFlags &flags, const BackendFactory &create) {
  std::optional<Job> job;
  auto readInputs = [&](Agreement *others) {
    checkFlags(plan, flags);
    job.emplace(plan, flags);
    if (!others)
      return;
    others->checkData("--data", job->data.fingerprint());
    others->checkData("--eval_data", job->evalData ? job->evalData->fingerprint() : 0);
  };
  auto train = [&](Device &device, Communicator &communicator, HostChannel &channel) {
    Descriptor lock = communicator.rank() == 0 ? lockOutput(flags) : Descriptor();
    trainRank(*job, device, communicator, channel);
  };
  return Ranks(plan, flags, create).run(train, readInputs);
}

} // namespace zerocc::runtime
