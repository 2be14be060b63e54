// Runs zerocc's Python tools from C++.

#ifndef ZEROCC_RUNTIME_DATA_PYTHONTOOL_H
#define ZEROCC_RUNTIME_DATA_PYTHONTOOL_H

#include <filesystem>
#include <string>
#include <vector>

namespace zerocc::runtime {

/// One of the commands of tools/python, which do all that needs Python.
struct PythonTool {
  std::string name;
  /// What it is needed for and how to do without, for when it cannot run.
  std::string purpose, alternative;
  /// That of the zerocc that compiled this program.
  std::filesystem::path toolsFolder;

  /// Returns what it prints, and throws its error.
  std::string run(const std::vector<std::string> &arguments) const;

  /// The words that start it.
  std::vector<std::string> commandLine(const std::vector<std::string> &arguments) const;

  /// Replaces this process with the tool.
  [[noreturn]] void become(const std::vector<std::string> &arguments) const;
};

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_DATA_PYTHONTOOL_H
