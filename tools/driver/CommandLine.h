// The parsed command line of `zerocc`.

#ifndef ZEROCC_TOOLS_DRIVER_COMMANDLINE_H
#define ZEROCC_TOOLS_DRIVER_COMMANDLINE_H

#include "compiler/config/CompileFlags.h"
#include "runtime/flags/RunFlags.h"

namespace zerocc {

/// What the `zerocc` tool was asked to do.
struct CommandLine {
  enum class Command { Compile, Train, Fit, Preview, Merge, Convert, Calibrate, Doctor };
  Command command = Command::Compile;
  std::string model, output;
  /// The YAML file that some of the flags came from, or empty.
  std::string jobFile;
  bool planOnly = false, printIr = false;
  /// For `zerocc preview`.
  int64_t previewRows = 5;
  /// For that and `zerocc fit`.
  bool printsJson = false;
  CompileFlags compile;
  runtime::RunFlags run;
  /// The given flags as words: those that shape the binary, but for any that name a file, and
  /// those to run it with.
  std::vector<std::string> shapingWords, runWords;
};

/// Returns nothing after printing `--help` or `--version`.
std::optional<CommandLine> parseCommandLine(int argc, const char *const *argv);

} // namespace zerocc

#endif // ZEROCC_TOOLS_DRIVER_COMMANDLINE_H
