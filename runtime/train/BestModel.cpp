// Compares losses as Trainer's EarlyStoppingCallback does: only a lower one is better.

#include "runtime/train/BestModel.h"

#include "runtime/base/Error.h"
#include "runtime/checkpoint/Folder.h"
#include "runtime/train/Resume.h"

#include <cmath>

namespace fs = std::filesystem;

namespace zerocc::runtime {
namespace {

/// Whether `folder` has the model that `resumed` records as its best. Another run in the same
/// output folder gives its checkpoints the same names.
bool holdsBestOf(const fs::path &folder, const Checkpoint &resumed) try {
  Checkpoint found(folder);
  const BestEvaluation &best = *resumed.manifest.best;
  if (found.manifest.step != best.step)
    return false;

  // A signal cut its evaluation short, so only the steps that led to it tell whose it is.
  if (found.manifest.evaluatedStep < best.step)
    return readStoredFile(resumed, kMetricsName).starts_with(readStoredFile(found, kMetricsName));
  return found.manifest.best && found.manifest.best->step == best.step &&
         found.manifest.best->loss == best.loss;
} catch (const Error &) {
  return false; // it is gone or damaged, which need not stop the run
}

} // namespace

void BestModel::resume(HostChannel &channel, int rank) {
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
  bool isFound = rank == 0 && holdsBestOf(saved, *job.checkpoint);
  bool isThere = channel.allGather(isFound ? "yes" : "").front() == "yes";

  // A later best, or another run, may have replaced it.
  if (!isThere && job.flags.checkpoints.savesBest())
    return warn("{}: {}, though step {} had the lowest evaluation loss up to step {}; the best "
                "model is chosen from the steps after that",
                saved.string(), fs::exists(saved) ? "is damaged or another run's" : "is gone",
                manifest.best->step, manifest.step);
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
