// Asks Python, since only it knows every place where pip may have put a package.

#include "tools/driver/NvidiaPackages.h"

#include "runtime/base/Error.h"
#include "runtime/data/PythonTool.h"

#include "llvm/ADT/StringExtras.h"

namespace zerocc {

std::vector<std::filesystem::path> findNvidiaPackages() {
  std::string lines;
  try {
    lines = runtime::PythonTool{.name = "zerocc-doctor"}.run({"--nvidia_packages"});
  } catch (const Error &) {
    return {}; // an installed toolkit needs no Python
  }

  std::vector<std::filesystem::path> folders;
  for (llvm::StringRef line : llvm::split(lines, '\n'))
    if (!line.empty())
      folders.emplace_back(line.str());
  return folders;
}

} // namespace zerocc
