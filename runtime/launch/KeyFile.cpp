// Shares a job's key through a file that only its user can read.

#include "runtime/launch/KeyFile.h"

#include "runtime/base/Environment.h"
#include "runtime/launch/Handshake.h"

#include <fcntl.h>
#include <sys/stat.h>

namespace fs = std::filesystem;

namespace zerocc::runtime {
namespace {

constexpr const char *kSecretVariable = "ZEROCC_SECRET";

/// No host has looked a random name up before, so none remembers it as missing, as NFS would.
fs::path pathOf(const fs::path &folder, uint64_t number) {
  return folder / fmt::format(".zerocc-key-{:016x}", number);
}

/// In a folder that several users write, a stranger could plant a key and pose as rank 0. Where a
/// file system maps users, as NFS does with root, this user's files belong to the folder's owner.
bool isOwnFile(const Descriptor &file, const fs::path &folder) {
  struct stat ofFile{}, ofFolder{};
  if (fstat(file.get(), &ofFile) != 0 || stat(folder.c_str(), &ofFolder) != 0)
    return false;
  return ofFile.st_uid == geteuid() || ofFile.st_uid == ofFolder.st_uid;
}

} // namespace

KeyFile::KeyFile(const fs::path &folder)
    : fileNumber(Note<uint64_t>::decode(randomBytes(sizeof fileNumber)).fields),
      path(pathOf(folder, fileNumber)), secret(randomBytes(kKeyBytes)) {
  Descriptor file(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR));
  if (!file || write(file.get(), secret.data(), kKeyBytes) != kKeyBytes) {
    int cause = errno;
    unlink(path.c_str());
    fail("'--output_dir' is '{}', where rank 0 cannot leave the job's key: {}; check the folder "
         "and its free space",
         folder.string(), std::strerror(cause));
  }
  secret += environment(kSecretVariable);
}

KeyFile::~KeyFile() { unlink(path.c_str()); }

void KeyFile::checkPrivate() const {
  fs::perms readers = fs::perms::group_read | fs::perms::others_read;
  if ((fs::status(path).permissions() & readers) != fs::perms::none &&
      environment(kSecretVariable).empty())
    fail("'--output_dir' is '{}', on a file system that lets other users read the job's key; name "
         "a folder on another, or set {} to the same long random text on all hosts",
         path.parent_path().string(), kSecretVariable);
}

std::optional<std::string> KeyFile::read(const fs::path &folder, uint64_t number) {
  Descriptor file(
      open(pathOf(folder, number).c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  std::string key(kKeyBytes, '\0');
  if (!file || !isOwnFile(file, folder) || ::read(file.get(), key.data(), kKeyBytes) != kKeyBytes)
    return std::nullopt;
  return key + environment(kSecretVariable);
}

} // namespace zerocc::runtime
