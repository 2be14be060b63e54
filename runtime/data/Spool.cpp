// Appends to a nameless file, and maps it once it is finished.

#include "runtime/data/Spool.h"

#include "runtime/base/Error.h"

#include <cstring>
#include <fcntl.h>
#include <unistd.h>

namespace zerocc::runtime {
namespace {

[[noreturn]] void failToWrite(const std::filesystem::path &folder) {
  fail("{}: cannot write the data's tokens there: {}; check the folder and its free space",
       folder.string(), std::strerror(errno));
}

} // namespace

SpoolFile::SpoolFile(std::filesystem::path where)
    : folder(std::move(where)), stream(nullptr, std::fclose) {
  std::string name = folder / "tokens.partial-XXXXXX";
  int descriptor = mkostemp(name.data(), O_CLOEXEC);
  if (descriptor < 0)
    failToWrite(folder);
  unlink(name.c_str());
  stream.reset(fdopen(descriptor, "w+"));
}

void SpoolFile::append(std::span<const std::byte> bytes) {
  if (!bytes.empty() && std::fwrite(bytes.data(), bytes.size(), 1, stream.get()) != 1)
    failToWrite(folder);
}

std::string_view SpoolFile::finish() {
  if (std::fflush(stream.get()) != 0)
    failToWrite(folder);
  mapped = std::make_unique<MappedFile>(fmt::format("/proc/self/fd/{}", fileno(stream.get())));
  stream.reset();
  return mapped->bytes();
}

} // namespace zerocc::runtime
