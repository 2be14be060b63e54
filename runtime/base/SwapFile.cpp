// Creates the nameless swap file, and moves bytes with `pread` and `pwrite`.

#include "runtime/base/SwapFile.h"

#include "runtime/base/Error.h"
#include "runtime/base/Format.h"

#include <array>
#include <cstring>
#include <fcntl.h>
#include <unistd.h>

namespace fs = std::filesystem;

namespace zerocc {
namespace {

[[noreturn]] void refuse(const fs::path &folder, std::string_view problem) {
  fail("'nvme_path' is '{}', {}; name a folder that you can write, on a disk with room",
       folder.string(), problem);
}

int createUnnamed(const fs::path &folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error)
    refuse(folder, "which cannot be made: " + error.message());
  std::string name = folder / "zerocc-swap-XXXXXX";
  int descriptor = mkostemp(name.data(), O_CLOEXEC);
  if (descriptor < 0)
    refuse(folder, fmt::format("which cannot be written: {}", std::strerror(errno)));
  unlink(name.c_str());
  return descriptor;
}

/// Repeats `pread` or `pwrite`, either of which may move only a part.
template <typename Call, typename Byte>
void transfer(Call call, int descriptor, uint64_t offset, std::span<Byte> bytes,
              const fs::path &folder, std::string_view action) {
  while (!bytes.empty()) {
    ssize_t moved = call(descriptor, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (moved < 0 && errno == EINTR)
      continue;
    if (moved <= 0)
      fail("'nvme_path' is '{}', where offloaded state cannot be {}: {}; check the disk, and train "
           "again",
           folder.string(), action, moved < 0 ? std::strerror(errno) : "the file is cut short");
    offset += moved;
    bytes = bytes.subspan(moved);
  }
}

} // namespace

SwapFile::SwapFile(const fs::path &folder, uint64_t bytes)
    : folder(folder), descriptor(createUnnamed(folder)) {
  if (int cause = posix_fallocate(descriptor, 0, static_cast<off_t>(bytes))) {
    close(descriptor);
    refuse(folder, fmt::format("where {} cannot be reserved: {}", formatBytes(bytes),
                               std::strerror(cause)));
  }
}

SwapFile::~SwapFile() { close(descriptor); }

void SwapFile::checkRoom(const fs::path &folder, uint64_t bytes) {
  close(createUnnamed(folder));
  if (uint64_t available = fs::space(folder).available; available < bytes)
    refuse(folder, fmt::format("which has {} free, and the ranks need {}", formatBytes(available),
                               formatBytes(bytes)));
}

void SwapFile::read(uint64_t offset, std::span<std::byte> bytes) const {
  transfer(pread, descriptor, offset, bytes, folder, "read");
}

void SwapFile::write(uint64_t offset, std::span<const std::byte> bytes) const {
  transfer(pwrite, descriptor, offset, bytes, folder, "written");
}

void SwapFile::fill(uint64_t offset, uint64_t bytes, uint8_t value) const {
  std::array<std::byte, size_t{64} << 10> chunk;
  chunk.fill(std::byte{value});
  for (uint64_t done = 0; done < bytes; done += chunk.size())
    write(offset + done, std::span(chunk).first(std::min<uint64_t>(chunk.size(), bytes - done)));
}

} // namespace zerocc
