// Reads a runner, fills in its blanks, and writes it as an executable.

#include "compiler/link/Runner.h"

#include "runtime/base/Error.h"
#include "runtime/base/File.h"
#include "runtime/formats/Binary.h"

#include "llvm/Support/FileSystem.h"

namespace fs = std::filesystem;

namespace zerocc {

/// As runtime/main/CMakeLists.txt starts a runner's DT_RUNPATH.
constexpr std::string_view kUnfilledPath = "/zerocc-unfilled-library-path";

fs::path Runner::folder() {
  fs::path tool = llvm::sys::fs::getMainExecutable(nullptr, nullptr);
  return tool.parent_path().parent_path() / "lib/zerocc";
}

fs::path Runner::pathFor(plan::Target target) {
  fs::path path = folder() / (target == plan::Target::Cpu ? "runner-cpu" : "runner-cuda");
  if (!llvm::sys::fs::exists(path.string()))
    fail("{}: is missing; keep zerocc's 'lib' folder beside its 'bin'", path.string());
  return path;
}

Runner::Runner(plan::Target target) : path(pathFor(target)), bytes(MappedFile(path).bytes()) {}

void Runner::fill(std::string_view section, std::string_view contents) {
  plan::fillSection(bytes, section, contents, path.native());
}

void Runner::setLibraryFolders(const std::vector<fs::path> &folders) {
  std::string joined;
  for (const fs::path &folder : folders) {
    if (folder.native().find(':') != std::string::npos)
      fail("{}: the system cannot load libraries from a path with a ':'; install them elsewhere",
           folder.string());
    joined += (joined.empty() ? "" : ":") + folder.string();
  }

  size_t start = bytes.find(kUnfilledPath), end = bytes.find('\0', start);
  if (end == std::string::npos)
    fail("{}: is damaged; install zerocc again", path.string());
  if (joined.size() > end - start)
    fail("the folders of the libraries take over {} bytes together; install them under a shorter "
         "path: {}",
         end - start, joined);

  joined.resize(end - start, '\0');
  bytes.replace(start, joined.size(), joined);
}

void Runner::write(const fs::path &output) const { writeFile(output, bytes, /*isProgram=*/true); }

} // namespace zerocc
