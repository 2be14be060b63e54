// A mapped file that notices when it is written to.

#ifndef ZEROCC_RUNTIME_BASE_WATCHEDFILE_H
#define ZEROCC_RUNTIME_BASE_WATCHEDFILE_H

#include "runtime/base/File.h"

#include <cstdint>

namespace zerocc::runtime {

/// A file that stays mapped while a run reads it. One that is renamed over or removed keeps its
/// contents; one that is written to does not, and must stop the run. So does a read past its end.
class WatchedFile : public MappedFile {
public:
  explicit WatchedFile(const std::filesystem::path &path);
  WatchedFile(const WatchedFile &) = delete;
  WatchedFile &operator=(const WatchedFile &) = delete;
  ~WatchedFile();

  /// One system call, unless the file's time has moved.
  void checkUnchanged() const;

  /// Whether its last four bytes are the CRC-32 of the others.
  bool endsWithChecksum() const { return digest.ofRest == digest.lastWord; }

  /// The line that reports a change.
  const std::string &complaint() const { return line; }

private:
  struct Digest {
    uint32_t ofRest = 0, lastWord = 0;
    bool operator==(const Digest &) const = default;
  };
  Digest computeDigest() const;

  std::string message, line;
  int descriptor;
  mutable int64_t modified = 0;
  Digest digest;
};

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_BASE_WATCHEDFILE_H
