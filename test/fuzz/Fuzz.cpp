#include "test/fuzz/Fuzz.h"

#include "runtime/base/Error.h"

#include <fstream>
#include <unistd.h>

namespace fs = std::filesystem;

fs::path zerocc::fuzzFile(const fs::path &name, std::string_view bytes) {
  fs::path path = fs::temp_directory_path() / fmt::format("zerocc-fuzz-{}", getpid()) / name;
  fs::create_directories(path.parent_path());
  fs::remove(path); // truncating a file makes the file system flush it
  std::ofstream(path, std::ios::binary) << bytes;
  return path;
}

extern "C" int LLVMFuzzerTestOneInput(const char *data, size_t size) try {
  zerocc::fuzz({data, size});
  return 0;
} catch (const zerocc::Error &) {
  return 0;
}
