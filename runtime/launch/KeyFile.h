// The secret by which the ranks of a job know each other.
//
// Launchers hand out no secret, and hosts need not share a home folder. But every rank must reach
// the same `--output_dir`, so rank 0 leaves a fresh key there that only its user can read. Having
// that key shows that a process is this user's, and that it writes to this job's folder.

#ifndef ZEROCC_RUNTIME_LAUNCH_KEYFILE_H
#define ZEROCC_RUNTIME_LAUNCH_KEYFILE_H

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

namespace zerocc::runtime {

/// A new key, which is in `folder` while this object lives.
class KeyFile {
public:
  explicit KeyFile(const std::filesystem::path &folder);
  KeyFile(const KeyFile &) = delete;
  ~KeyFile();

  /// Tells the other ranks which file to read. It is no secret.
  uint64_t number() const { return fileNumber; }
  /// What the file holds, and $ZEROCC_SECRET if the user has set that.
  const std::string &key() const { return secret; }
  /// Fails if other users can learn the key, as on a file system that has no permissions.
  void checkPrivate() const;

  /// The `key` of the file with that number; none if `folder` has no such file of this user's.
  static std::optional<std::string> read(const std::filesystem::path &folder, uint64_t number);

private:
  uint64_t fileNumber;
  std::filesystem::path path;
  std::string secret;
};

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_LAUNCH_KEYFILE_H
