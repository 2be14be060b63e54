// Helpers for reading and writing whole files.

#ifndef ZEROCC_RUNTIME_BASE_FILE_H
#define ZEROCC_RUNTIME_BASE_FILE_H

#include <filesystem>
#include <string>
#include <string_view>

namespace zerocc {

/// A whole file, mapped read-only.
class MappedFile {
public:
  explicit MappedFile(const std::filesystem::path &path);
  MappedFile(const MappedFile &) = delete;
  MappedFile &operator=(const MappedFile &) = delete;
  ~MappedFile();

  std::string_view bytes() const { return contents; }

private:
  std::string_view contents;
};

/// Replaces `path` in one step, so that a failure leaves the old file whole.
void writeFile(const std::filesystem::path &path, std::string_view contents,
               bool isProgram = false);

/// Refuses the contents of `file` past `mostBytes`, which is a whole number of MiB.
void checkSize(std::string_view contents, size_t mostBytes, std::string_view file);

/// With its dot.
std::string lowerExtension(const std::filesystem::path &path);

/// Drops the byte-order mark that Windows editors put before UTF-8.
std::string_view withoutByteOrderMark(std::string_view text);

} // namespace zerocc

#endif // ZEROCC_RUNTIME_BASE_FILE_H
