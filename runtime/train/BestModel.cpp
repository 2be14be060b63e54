// Compares losses as Trainer's EarlyStoppingCallback does: only a lower one is better.

#include "runtime/train/BestModel.h"

#include "runtime/base/Error.h"
#include "runtime/checkpoint/Folder.h"

#include <cmath>

namespace fs = std::filesystem;

namespace zerocc::runtime {

void BestModel::resume(HostChannel &channel) {
  if (!job.checkpoint)
    return;
  const Manifest &manifest = job.checkpoint->manifest;
  // Losses on other data cannot be compared.
  if (!manifest.best || !job.evalData || job.evalData->fingerprint() != manifest.evaluatedData)
    return;

  const fs::path &resumed = job.checkpoint->folder;
  fs::path saved = resumed;
  if (manifest.best->step != manifest.step)
    saved = CheckpointFolder((resumed / "").parent_path().parent_path()).path(manifest.best->step);
  bool isThere = channel.allGather(fs::exists(saved / kManifestName) ? "yes" : "").front() == "yes";

  // A later best may have replaced it.
  if (!isThere && job.flags.checkpoints.endsWithBest)
    return warn(
        "{}: is gone, though it had the lowest evaluation loss up to step {}; the best model "
        "is chosen from the steps after that",
        saved.string(), manifest.step);
  evaluation = manifest.best;
  checkpoint = isThere ? saved : "";
}

void BestModel::record(int64_t step, double loss) {
  if (std::isfinite(loss) && (!evaluation || loss < evaluation->loss)) {
    evaluation = {step, loss};
    checkpoint.clear();
  } else if (evaluation) {
    ++evaluation->age;
  }
}

bool BestModel::isOutOfPatience() const {
  return evaluation && job.flags.patience && evaluation->age >= *job.flags.patience;
}

} // namespace zerocc::runtime
