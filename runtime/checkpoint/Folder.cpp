// Commits, sets aside and prunes checkpoint folders.

#include "runtime/checkpoint/Folder.h"

#include "runtime/base/Error.h"
#include "runtime/base/Paths.h"
#include "runtime/formats/CheckpointShards.h"

#include <charconv>
#include <fcntl.h>

namespace zerocc::runtime {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPrefix = "checkpoint-", kHiddenPrefix = ".unfinished-";
constexpr const char *kMarkName = "zerocc.json";

void syncPath(const fs::path &path) { OffsetFile(path, O_RDONLY).sync(); }

void moveFolder(const fs::path &from, const fs::path &to) {
  std::error_code error;
  fs::rename(from, to, error);
  if (error)
    fail("{}: cannot rename it to {}: {}; check the folder and its free space", from.string(),
         to.string(), error.message());
}

/// A failure costs only room on the disk, which is no reason to stop a job.
void removeAll(const fs::path &folder) {
  std::error_code error;
  fs::remove_all(folder, error);
  if (error)
    warn("{}: cannot remove it: {}; remove it yourself", folder.string(), error.message());
}

bool isOwn(const fs::path &checkpoint) {
  auto has = [&](const fs::path &name) {
    std::error_code unreadable;
    return fs::exists(checkpoint / name, unreadable);
  };
  // Trainer saves into a folder that is already there.
  return (has(kMarkName) || (has(kManifestName) && has(shardPath("", 0)))) &&
         !has("trainer_state.json");
}

} // namespace

fs::path CheckpointFolder::path(int64_t step) const {
  return root / fmt::format("{}{}", kPrefix, step);
}

fs::path CheckpointFolder::draft(int64_t step) const {
  return root / fmt::format("{}save-{}", kHiddenPrefix, step);
}

fs::path CheckpointFolder::modelDraft() const {
  return root / fmt::format("{}model", kHiddenPrefix);
}

std::map<int64_t, fs::path> CheckpointFolder::list() const {
  std::map<int64_t, fs::path> found;
  for (const fs::path &entry : entriesOf(root)) {
    std::string name = entry.filename();
    int64_t step = -1;
    if (name.starts_with(kPrefix))
      std::from_chars(name.data() + kPrefix.size(), name.data() + name.size(), step);
    if (step >= 0 && name == path(step).filename())
      found[step] = entry;
  }
  return found;
}

void CheckpointFolder::clearLeftovers() const {
  for (const fs::path &entry : entriesOf(root))
    if (entry.filename().native().starts_with(kHiddenPrefix))
      removeAll(entry);
}

fs::path CheckpointFolder::setAside(const std::vector<fs::path> &entries) const {
  fs::path aside;
  for (int number = 1; aside.empty() || fs::exists(aside); ++number)
    aside = root / fmt::format("superseded-{}", number);
  fs::create_directory(aside);

  for (const fs::path &entry : entries)
    moveFolder(entry, aside / entry.filename());
  syncPath(aside);
  syncPath(root);
  return aside;
}

std::optional<fs::path> CheckpointFolder::setAsideAfter(int64_t step) const {
  std::vector<fs::path> later;
  for (const auto &[saved, path] : list())
    if (saved > step)
      later.push_back(path);
  return later.empty() ? std::nullopt : std::optional(setAside(later));
}

void CheckpointFolder::markAsOwn(int64_t step) const {
  writeFile(draft(step) / kMarkName, fmt::format("{{\"version\": 1, \"step\": {}}}\n", step));
}

void CheckpointFolder::commit(int64_t step) const {
  // Each rank has synced its own shard.
  for (const fs::path &file : entriesOf(draft(step)))
    if (file.extension() != shardPath("", 0).extension())
      syncPath(file);
  syncPath(draft(step));
  moveFolder(draft(step), path(step));
  syncPath(root);
}

void CheckpointFolder::prune(int64_t step, int64_t limit, int64_t best) const {
  if (limit < 1)
    return;
  std::map<int64_t, fs::path> old = list();
  std::erase_if(old, [&](const auto &entry) { return entry.first > step || !isOwn(entry.second); });
  if (!old.empty() && old.rbegin()->first != best && old.erase(best) > 0)
    limit = std::max<int64_t>(limit - 1, 1);

  for (; std::ssize(old) > limit; old.erase(old.begin()))
    remove(old.begin()->second);
}

void CheckpointFolder::removeSetAside(const fs::path &subfolder) const {
  for (const fs::path &checkpoint : entriesOf(subfolder))
    if (isOwn(checkpoint))
      remove(checkpoint);
  std::error_code notEmpty;
  fs::remove(subfolder, notEmpty);
}

void CheckpointFolder::remove(const fs::path &checkpoint) const {
  fs::path hidden =
      root / fmt::format("{}removal-{}", kHiddenPrefix, checkpoint.filename().string());
  std::error_code error;
  fs::rename(checkpoint, hidden, error);
  if (error)
    return warn("{}: cannot remove it: {}; remove it yourself", checkpoint.string(),
                error.message());
  syncPath(root);
  removeAll(hidden);
}

} // namespace zerocc::runtime
