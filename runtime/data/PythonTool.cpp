// Finds a Python tool's script and an interpreter, and runs them.

#include "runtime/data/PythonTool.h"

#include "runtime/base/Environment.h"
#include "runtime/base/Error.h"
#include "runtime/base/File.h"
#include "runtime/launch/Processes.h"

#include <algorithm>
#include <cstring>
#include <fstream>
#include <sstream>
#include <sys/mman.h>
#include <unistd.h>

namespace zerocc::runtime {
namespace {

namespace fs = std::filesystem;

bool isFile(const fs::path &path) {
  std::error_code unreadable;
  return fs::is_regular_file(path, unreadable);
}

fs::path findScript(const PythonTool &tool) {
  if (fs::path named = environment("ZEROCC_TOOLS"); !named.empty()) {
    if (!isFile(named / tool.name))
      fail("ZEROCC_TOOLS is '{}', which has no {}; set it to zerocc's bin folder", named.string(),
           tool.name);
    return fs::canonical(named / tool.name);
  }
  // PATH comes late, since it may lead to another version, or to a shim that is not Python.
  std::vector<fs::path> folders{fs::read_symlink("/proc/self/exe").parent_path(), tool.toolsFolder};
  std::istringstream searchPath(environment("PATH"));
  for (std::string folder; std::getline(searchPath, folder, ':');)
    folders.emplace_back(folder);
  for (const fs::path &folder : folders)
    if (!folder.empty() && isFile(folder / tool.name))
      return fs::canonical(folder / tool.name);
  fail("{} needs the tool {}, which is neither beside this program nor on PATH; install zerocc or "
       "set ZEROCC_TOOLS to its bin folder{}",
       tool.purpose, tool.name, tool.alternative);
}

std::string findPython(const fs::path &script) {
  if (std::string named = environment("ZEROCC_PYTHON"); !named.empty())
    return named;

  // pip writes its own Python into a script's first line. Otherwise that line names no one file.
  std::string firstLine;
  std::getline(std::ifstream(script).ignore(std::strlen("#!")), firstLine);
  fs::path folder = script.parent_path();
  for (const fs::path &own :
       {fs::path(firstLine), folder / "python3", folder.parent_path() / "venv/bin/python"})
    if (isFile(own))
      return own;
  return "python3";
}

} // namespace

std::vector<std::string> PythonTool::commandLine(const std::vector<std::string> &arguments) const {
  fs::path script = findScript(*this);
  std::vector<std::string> words{findPython(script), script};
  words.insert(words.end(), arguments.begin(), arguments.end());
  return words;
}

void PythonTool::become(const std::vector<std::string> &arguments) const {
  std::vector<std::string> words = commandLine(arguments);
  std::vector<char *> line(words.size() + 1);
  std::ranges::transform(words, line.begin(), [](std::string &word) { return word.data(); });

  execvp(line[0], line.data());
  fail("{} needs Python, and '{}' does not run: {}; set ZEROCC_PYTHON to a Python that has "
       "zerocc's requirements{}",
       purpose, words[0], std::strerror(errno), alternative);
}

std::string PythonTool::run(const std::vector<std::string> &arguments) const {
  std::unique_ptr<std::FILE, int (*)(std::FILE *)> output(
      fdopen(memfd_create("output", MFD_CLOEXEC), "r"), std::fclose);
  if (!output)
    fail("cannot start {}: {}; check `ulimit -n`", name, std::strerror(errno));
  auto printed = [&] {
    return std::string(MappedFile(fmt::format("/proc/self/fd/{}", fileno(output.get()))).bytes());
  };
  std::vector<std::string> words{"--for_zerocc"};
  words.insert(words.end(), arguments.begin(), arguments.end());
  try {
    runInChild(name, [&] {
      dup2(fileno(output.get()), STDOUT_FILENO);
      become(words);
    });
  } catch (const Error &) {
    if (std::string message = printed(); !message.empty())
      throw Error(message);
    throw;
  }
  return printed();
}

} // namespace zerocc::runtime
