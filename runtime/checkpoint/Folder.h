// Manages the checkpoints in an output folder.

#ifndef ZEROCC_RUNTIME_CHECKPOINT_FOLDER_H
#define ZEROCC_RUNTIME_CHECKPOINT_FOLDER_H

#include <filesystem>
#include <map>
#include <optional>
#include <vector>

namespace zerocc::runtime {

/// The checkpoints in an output folder. Whenever a process dies, a folder that is named
/// `checkpoint-STEP` is whole: one is written and removed under hidden names. Other programs name
/// their checkpoints alike, and theirs may be moved but are never removed.
class CheckpointFolder {
public:
  explicit CheckpointFolder(std::filesystem::path root) : root(std::move(root)) {}

  std::filesystem::path path(int64_t step) const;
  /// Where the checkpoint is written, until it is committed.
  std::filesystem::path draft(int64_t step) const;
  /// Likewise, for the model that a run ends with.
  std::filesystem::path modelDraft() const;

  /// By step, whoever wrote them.
  std::map<int64_t, std::filesystem::path> list() const;

  // Only one rank may call these.

  /// Removes the drafts and the half-removed checkpoints that a failure left.
  void clearLeftovers() const;
  /// Moves these entries of the folder to a new subfolder, and returns that.
  std::filesystem::path setAside(const std::vector<std::filesystem::path> &entries) const;
  /// Moves the checkpoints after `step` to a new subfolder, if there are any, and returns that.
  std::optional<std::filesystem::path> setAsideAfter(int64_t step) const;
  /// Marks a draft that holds only a model as zerocc's. Any other has a manifest to show it.
  void markAsOwn(int64_t step) const;
  /// Gives a draft its name, once all that it holds is on the disk.
  void commit(int64_t step) const;
  /// Keeps the newest `limit` of zerocc's up to `step`; all, if `limit` is below 1. That of
  /// `best` counts among them, and like the very newest it always stays.
  void prune(int64_t step, int64_t limit, int64_t best = -1) const;
  /// Removes one of zerocc's.
  void remove(const std::filesystem::path &checkpoint) const;
  /// Removes zerocc's checkpoints in what `setAside` returned, and that too if it is then empty.
  void removeSetAside(const std::filesystem::path &subfolder) const;

private:
  std::filesystem::path root;
};

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_CHECKPOINT_FOLDER_H
