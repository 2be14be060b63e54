// Runs external tools, and gives them a scratch folder.

#include "passes/codegen/Tool.h"

#include "runtime/base/Error.h"
#include "runtime/base/File.h"

#include "llvm/ADT/SmallString.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Program.h"

namespace zerocc::codegen {

ScratchFolder::ScratchFolder() {
  llvm::SmallString<128> created;
  if (std::error_code error = llvm::sys::fs::createUniqueDirectory("zerocc", created))
    fail("cannot create a temporary folder: {}; set TMPDIR to a writable one", error.message());
  path = std::filesystem::absolute(created.c_str());
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path, ignored);
}

std::string runTool(const std::vector<std::string> &arguments) {
  ScratchFolder scratch;
  std::string log = scratch / "log", cause;
  llvm::SmallVector<llvm::StringRef> argv(arguments.begin(), arguments.end());
  int status = llvm::sys::ExecuteAndWait(argv.front(), argv, /*Env=*/std::nullopt, {"", log, log},
                                         /*SecondsToWait=*/0, /*MemoryLimit=*/0, &cause);
  if (status < 0)
    fail("{}: cannot run it: {}; check that it is installed", arguments.front(), cause);
  std::string printed(MappedFile(log).bytes());
  if (status != 0)
    fail("{} failed with status {}:\n{}", arguments.front(), status, printed);
  return printed;
}

} // namespace zerocc::codegen
