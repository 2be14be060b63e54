// Manages `--output_dir`.

#ifndef ZEROCC_RUNTIME_TRAIN_OUTPUTFOLDER_H
#define ZEROCC_RUNTIME_TRAIN_OUTPUTFOLDER_H

#include "runtime/flags/RunFlags.h"
#include "runtime/train/FolderLock.h"

namespace zerocc::runtime {

constexpr const char *kMetricsName = "metrics.jsonl", *kEvaluationsName = "eval.jsonl",
                     *kSummaryName = "run.json";

/// `--output_dir`, and the model in it. A new model is written beside the old one, which goes only
/// once the new one is whole.
class OutputFolder {
public:
  /// Makes the folder. The job's one `keeper`, which is rank 0 or the process that forks the ranks,
  /// also locks it, and refuses to replace anything unasked.
  OutputFolder(const RunFlags &flags, bool isKeeper);

  const std::filesystem::path &path() const { return root; }

  /// Where a model is written until `replaceModel`.
  std::filesystem::path draft() const;

  // Only one rank may call these.

  /// Refuses a disk with less than `bytes` free for `what`, or a limit below `largestFile`.
  void checkRoom(uint64_t bytes, uint64_t largestFile, std::string_view what) const;

  /// Readies the folder for a run that goes on from its own checkpoint of `step`.
  void resumeFrom(int64_t step) const;

  void startDraft() const;
  void discardDraft() const;
  /// Leaves no file of an earlier model or adapter, and puts the draft's in their place. Without
  /// `--overwrite_output_dir`, it sets aside all but the model that this run has trained further.
  void replaceModel() const;

private:
  void refuseToReplace(const RunFlags &flags) const;

  std::filesystem::path root;
  std::optional<FolderLock> lock;
  bool overwrites;
};

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_TRAIN_OUTPUTFOLDER_H
