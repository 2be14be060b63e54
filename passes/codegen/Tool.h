// Running other programs, such as ptxas.

#ifndef ZEROCC_PASSES_CODEGEN_TOOL_H
#define ZEROCC_PASSES_CODEGEN_TOOL_H

#include <filesystem>
#include <string>
#include <vector>

namespace zerocc::codegen {

/// A new folder that is removed with all that it holds.
class ScratchFolder {
public:
  ScratchFolder();
  ScratchFolder(const ScratchFolder &) = delete;
  ScratchFolder &operator=(const ScratchFolder &) = delete;
  ~ScratchFolder();

  std::filesystem::path operator/(std::string_view name) const { return path / name; }

private:
  std::filesystem::path path;
};

/// Runs the program at `arguments[0]` and returns what it printed. Throws an Error if it fails.
std::string runTool(const std::vector<std::string> &arguments);

} // namespace zerocc::codegen

#endif // ZEROCC_PASSES_CODEGEN_TOOL_H
