// Notices when a mapped data file changes or shrinks during a run.

#include "runtime/base/WatchedFile.h"

#include "runtime/base/Error.h"
#include "runtime/base/Sweep.h"

#include <array>
#include <atomic>
#include <csignal>
#include <cstring>
#include <fcntl.h>
#include <sys/stat.h>
#include <zlib.h>

namespace zerocc::runtime {
namespace {

/// A run has two: the training and the evaluation data.
std::array<std::atomic<const WatchedFile *>, 16> watched;

void replaceWatched(const WatchedFile *from, const WatchedFile *to) {
  for (std::atomic<const WatchedFile *> &slot : watched)
    if (const WatchedFile *expected = from; slot.compare_exchange_strong(expected, to))
      return;
}

/// A mapped page that the file no longer has raises SIGBUS.
void onBusError(int, siginfo_t *info, void *) {
  const auto *address = static_cast<const char *>(info->si_addr);
  for (const WatchedFile *file : watched) {
    if (file == nullptr || address < file->bytes().data() ||
        address >= file->bytes().data() + file->bytes().size())
      continue;
    std::ignore = write(STDERR_FILENO, file->complaint().data(), file->complaint().size());
    _exit(1);
  }
  std::signal(SIGBUS, SIG_DFL);
  std::raise(SIGBUS);
}

int64_t modifiedAt(const struct stat &status) {
  return status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec;
}

} // namespace

WatchedFile::WatchedFile(const std::filesystem::path &path)
    : MappedFile(path),
      message(path.string() + ": the file changed while the run was reading it; put it back, and "
                              "resume from the last checkpoint"),
      line("error: " + message + "\n"), descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC)) {
  struct stat status{};
  if (fstat(descriptor, &status) != 0)
    fail("{}", message);
  modified = modifiedAt(status);

  struct sigaction action{};
  action.sa_sigaction = onBusError;
  action.sa_flags = SA_SIGINFO;
  sigaction(SIGBUS, &action, nullptr);
  replaceWatched(nullptr, this);

  digest = computeDigest();
}

WatchedFile::~WatchedFile() {
  replaceWatched(this, nullptr);
  close(descriptor);
}

WatchedFile::Digest WatchedFile::computeDigest() const {
  constexpr size_t kChunk = 1 << 18;
  Digest found;
  std::string_view rest =
      bytes().substr(0, bytes().size() - std::min(bytes().size(), sizeof(uint32_t)));
  bytes().substr(rest.size()).copy(reinterpret_cast<char *>(&found.lastWord), sizeof(uint32_t));

  Sweep<char> sweep(rest);
  for (size_t first = 0; first < rest.size(); first += kChunk) {
    sweep.reach(first);
    std::string_view chunk = rest.substr(first, kChunk);
    found.ofRest =
        crc32_z(found.ofRest, reinterpret_cast<const Bytef *>(chunk.data()), chunk.size());
  }
  return found;
}

void WatchedFile::checkUnchanged() const {
  struct stat status{};
  if (fstat(descriptor, &status) != 0 || static_cast<size_t>(status.st_size) != bytes().size())
    fail("{}", message);

  // Some clusters touch files so that they are not purged.
  if (modifiedAt(status) != modified && computeDigest() != digest)
    fail("{}", message);
  modified = modifiedAt(status);
}

} // namespace zerocc::runtime
