// Maps files into memory, and writes them whole or not at all.

#include "runtime/base/File.h"

#include "runtime/base/Error.h"

#include <cstring>
#include <fcntl.h>
#include <fstream>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

namespace zerocc {

MappedFile::MappedFile(const std::filesystem::path &path) {
  int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0)
    fail("{}: cannot read it: {}; check the path", path.string(), std::strerror(errno));
  struct stat status{};
  bool regular = fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode);
  void *data = regular && status.st_size > 0
                   ? mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0)
                   : nullptr;
  int cause = errno;
  close(descriptor);
  if (!regular)
    fail("{}: is not a plain file; name a file", path.string());
  if (data == MAP_FAILED)
    fail("{}: cannot map it: {}", path.string(), std::strerror(cause));
  contents = {static_cast<const char *>(data), static_cast<size_t>(status.st_size)};
}

MappedFile::~MappedFile() {
  if (!contents.empty())
    munmap(const_cast<char *>(contents.data()), contents.size());
}

void writeFile(const std::filesystem::path &path, std::string_view contents, bool isProgram) {
  std::filesystem::path partial = fmt::format("{}.partial-{}", path.string(), getpid());
  // Made here, the file gets the permissions that the umask allows.
  if (int made = isProgram ? creat(partial.c_str(), ACCESSPERMS) : -1; made >= 0)
    close(made);

  std::ofstream stream(partial, std::ios::binary);
  stream << contents;
  stream.close();
  if (!stream || std::rename(partial.c_str(), path.c_str()) != 0) {
    int cause = errno;
    unlink(partial.c_str());
    fail("{}: cannot write it: {}; check the folder and its free space", path.string(),
         std::strerror(cause));
  }
}

void checkSize(std::string_view contents, size_t mostBytes, std::string_view file) {
  if (contents.size() > mostBytes)
    fail("{}: is larger than the limit of {} MiB for such a file; check the path", file,
         mostBytes >> 20);
}

std::string lowerExtension(const std::filesystem::path &path) {
  std::string extension = path.extension();
  std::ranges::transform(extension, extension.begin(), [](uint8_t c) { return std::tolower(c); });
  return extension;
}

std::string_view withoutByteOrderMark(std::string_view text) {
  return text.starts_with("\xEF\xBB\xBF") ? text.substr(3) : text;
}

} // namespace zerocc
