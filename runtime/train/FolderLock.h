// Keeps two jobs from writing to one output folder.

#ifndef ZEROCC_RUNTIME_TRAIN_FOLDERLOCK_H
#define ZEROCC_RUNTIME_TRAIN_FOLDERLOCK_H

#include "runtime/launch/Connection.h"

#include <filesystem>

namespace zerocc::runtime {

/// Keeps other jobs out of the output folder until this object dies, or else this process and those
/// that it forks do. It locks a hidden file, since NFS shows other hosts no lock on a folder.
class FolderLock {
public:
  /// A job that was just killed may still be freeing its memory, and is waited for that long.
  FolderLock(const std::filesystem::path &folder, double patienceSeconds);
  FolderLock(const FolderLock &) = delete;
  FolderLock &operator=(const FolderLock &) = delete;
  ~FolderLock();

private:
  bool tryToLock();

  std::filesystem::path path;
  Descriptor file;
  pid_t owner = getpid();
};

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_TRAIN_FOLDERLOCK_H
