// Arrays that grow on the disk.

#ifndef ZEROCC_RUNTIME_DATA_SPOOL_H
#define ZEROCC_RUNTIME_DATA_SPOOL_H

#include "runtime/base/File.h"

#include <cstdio>
#include <memory>
#include <span>

namespace zerocc::runtime {

/// A file that is written once, then mapped. It never outlives the process, having no name.
class SpoolFile {
public:
  explicit SpoolFile(std::filesystem::path folder);

  void append(std::span<const std::byte> bytes);
  /// Valid as long as the spool is.
  std::string_view finish();

private:
  std::filesystem::path folder;
  std::unique_ptr<std::FILE, int (*)(std::FILE *)> stream;
  std::unique_ptr<MappedFile> mapped;
};

/// An array that grows with the data, and so lies on the disk and not in memory.
template <typename T>
class Spool {
public:
  explicit Spool(const std::filesystem::path &folder) : file(folder) {}

  void append(std::span<const T> values) {
    file.append(std::as_bytes(values));
    count += values.size();
  }
  void append(T value) { append(std::span<const T>(&value, 1)); }
  uint64_t size() const { return count; }

  std::span<const T> finish() { return {reinterpret_cast<const T *>(file.finish().data()), count}; }

private:
  SpoolFile file;
  uint64_t count = 0;
};

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_DATA_SPOOL_H
