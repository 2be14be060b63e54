// Takes the lock on an output folder's hidden file.

#include "runtime/train/FolderLock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

namespace zerocc::runtime {

FolderLock::FolderLock(const std::filesystem::path &folder, double patienceSeconds)
    : path(folder / ".zerocc-lock") {
  for (Naps naps; !tryToLock(); naps.until({}))
    if (naps.total() > patienceSeconds)
      fail("'--output_dir' is '{}', where another job is writing; stop that job, or name another "
           "folder",
           folder.string());
}

FolderLock::~FolderLock() {
  if (getpid() == owner)
    unlink(path.c_str());
}

bool FolderLock::tryToLock() {
  file = Descriptor(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  if (!file)
    fail("'--output_dir' is '{}', where no file can be made: {}; name another folder",
         path.parent_path().string(), std::strerror(errno));

  // A file system that has no locks gives another error, and goes unguarded.
  if (flock(file.get(), LOCK_EX | LOCK_NB) != 0)
    return errno != EWOULDBLOCK;

  // The job before may have removed the file since it was opened here.
  struct stat locked{}, named{};
  return fstat(file.get(), &locked) == 0 && stat(path.c_str(), &named) == 0 &&
         locked.st_ino == named.st_ino;
}

} // namespace zerocc::runtime
