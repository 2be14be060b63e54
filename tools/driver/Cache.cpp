// Locks, checks, stores and evicts the entries of the cache.

#include "tools/driver/Cache.h"

#include "passes/codegen/Tool.h"
#include "runtime/base/Error.h"
#include "runtime/base/File.h"
#include "runtime/base/Hash.h"
#include "runtime/base/Paths.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/BLAKE3.h"

#include <cstring>
#include <fcntl.h>
#include <fstream>
#include <sys/stat.h>
#include <unistd.h>

namespace fs = std::filesystem;

namespace zerocc {
namespace {

constexpr size_t kHashBytes = 16, kNameLength = 2 * kHashBytes;

std::string nameOf(const std::vector<std::string> &key) {
  llvm::BLAKE3 hash;
  for (const std::string &part : key) {
    hash.update(fmt::format("{}:", part.size()));
    hash.update(part);
  }
  return llvm::toHex(hash.final<kHashBytes>(), /*LowerCase=*/true);
}

/// An entry ends with the checksum of all before it, which a program's loader passes over.
std::string checksumOf(std::string_view contents) {
  return fmt::format("{:016x}", runtime::hashName(contents));
}

bool isWhole(const fs::path &entry) try {
  MappedFile file(entry);
  size_t end = file.bytes().size() - std::min(file.bytes().size(), checksumOf("").size());
  return file.bytes().substr(end) == checksumOf(file.bytes().substr(0, end)) &&
         (fs::status(entry).permissions() & fs::perms::owner_exec) != fs::perms::none;
} catch (const Error &) {
  return false;
}

[[noreturn]] void refuseFolder(const fs::path &folder, std::string_view cause) {
  fail("{}: cannot keep binaries there: {}; set ZEROCC_CACHE to a folder of your own, on a disk "
       "with room",
       folder.string(), cause);
}

void makePrivateFolder(const fs::path &folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error)
    refuseFolder(folder, error.message());

  struct stat status{};
  if (stat(folder.c_str(), &status) == 0 && status.st_uid != geteuid())
    refuseFolder(folder, "it belongs to another user");
  if (chmod(folder.c_str(), S_IRWXU) != 0)
    refuseFolder(folder, std::strerror(errno));
}

} // namespace

fs::path Cache::defaultFolder() {
  std::optional<fs::path> folder = userCacheFolder();
  if (!folder)
    fail("there is no cache folder for this user; set ZEROCC_CACHE to one");
  return *folder;
}

Cache::Cache(const fs::path &root, uintmax_t mostBytes)
    : folder(fs::absolute(root) / "binaries-v1"), mostBytes(mostBytes) {
  makePrivateFolder(folder);
  locks = open((folder / "locks").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
  if (locks < 0)
    refuseFolder(folder, std::strerror(errno));
}

Cache::~Cache() { close(locks); }

/// Each entry has one byte of the lock file, which therefore never has to be removed.
bool Cache::lock(const std::string &name, int command, short type) const {
  struct flock range{.l_type = type,
                     .l_whence = SEEK_SET,
                     .l_start = std::stol(name.substr(0, 15), nullptr, 16),
                     .l_len = 1};
  return fcntl(locks, command, &range) == 0;
}

fs::path Cache::get(const std::vector<std::string> &key,
                    const std::function<void(const fs::path &)> &make) {
  std::string name = nameOf(key);
  if (!lock(name, F_OFD_SETLKW, F_WRLCK))
    fail("{}: cannot lock the cache: {}; set ZEROCC_CACHE to a folder on a local disk",
         folder.string(), std::strerror(errno));
  fs::path file = folder / name;
  if (isWhole(file)) {
    fs::last_write_time(file, fs::file_time_type::clock::now());
    return file;
  }

  // The linker works elsewhere, since it dies without a word on a full disk.
  codegen::ScratchFolder scratch;
  make(scratch / "binary");
  store(scratch / "binary", file);
  evict(name);
  return file;
}

/// Nobody else has the entry's lock, and what a failure leaves of it does not pass `isWhole`.
void Cache::store(const fs::path &made, const fs::path &entry) const {
  MappedFile binary(made);
  fs::remove_all(entry); // another job may be running the old one
  std::ofstream stream(entry, std::ios::binary);
  stream << binary.bytes() << checksumOf(binary.bytes());
  stream.close();
  if (stream && chmod(entry.c_str(), S_IRWXU) == 0)
    return;

  int cause = errno;
  unlink(entry.c_str());
  refuseFolder(folder, std::strerror(cause));
}

void Cache::evict(const std::string &keptName) const {
  struct Entry {
    fs::file_time_type used;
    uintmax_t bytes;
    fs::path path;
    std::string name;
  };
  std::vector<Entry> entries;
  for (const fs::directory_entry &file : fs::directory_iterator(folder)) {
    // Files may vanish meanwhile.
    std::error_code gone;
    Entry entry{file.last_write_time(gone), file.file_size(gone), file.path(),
                file.path().filename().string().substr(0, kNameLength)};
    if (!gone && entry.name.size() == kNameLength && llvm::all_of(entry.name, llvm::isHexDigit))
      entries.push_back(std::move(entry));
  }
  std::ranges::sort(entries, std::greater(), &Entry::used);
  uintmax_t total = 0;
  for (const Entry &entry : entries) {
    total += entry.bytes;
    if (total > mostBytes && entry.name != keptName && lock(entry.name, F_OFD_SETLK, F_WRLCK)) {
      unlink(entry.path.c_str());
      lock(entry.name, F_OFD_SETLK, F_UNLCK);
    }
  }
}

} // namespace zerocc
