// Keeps offloaded state on the disk.

#ifndef ZEROCC_RUNTIME_BASE_SWAPFILE_H
#define ZEROCC_RUNTIME_BASE_SWAPFILE_H

#include <cstdint>
#include <filesystem>
#include <span>

namespace zerocc {

/// Room on the disk for offloaded state. The file has no name, so it goes however the process ends.
/// Errors name the config's 'nvme_path'. Any thread may read and write, and neither allocates.
class SwapFile {
public:
  /// Makes the folder if need be, and reserves `bytes` > 0 in it.
  SwapFile(const std::filesystem::path &folder, uint64_t bytes);
  SwapFile(const SwapFile &) = delete;
  SwapFile &operator=(const SwapFile &) = delete;
  ~SwapFile();

  /// Fails unless files can be made in the folder, and it has `bytes` free.
  static void checkRoom(const std::filesystem::path &folder, uint64_t bytes);

  void read(uint64_t offset, std::span<std::byte> bytes) const;
  void write(uint64_t offset, std::span<const std::byte> bytes) const;
  void fill(uint64_t offset, uint64_t bytes, uint8_t value) const;

private:
  std::filesystem::path folder;
  int descriptor;
};

} // namespace zerocc

#endif // ZEROCC_RUNTIME_BASE_SWAPFILE_H
