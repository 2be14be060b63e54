// Runs a Python tool beside a rank.

#ifndef ZEROCC_RUNTIME_DATA_BACKGROUNDTOOL_H
#define ZEROCC_RUNTIME_DATA_BACKGROUNDTOOL_H

#include "runtime/data/PythonTool.h"
#include "runtime/launch/Connection.h"

namespace zerocc::runtime {

/// Whatever becomes of the tool, the rank gets at most a warning, and waits only in `finish`. The
/// tool's input ends when the rank does.
class BackgroundTool {
public:
  /// Warnings call it `task`.
  BackgroundTool(const PythonTool &tool, const std::vector<std::string> &arguments,
                 std::string task);

  /// To its standard input.
  void writeLine(const std::string &line);

  /// Ends its input, and waits for it for at most `seconds`.
  void finish(double seconds);

private:
  std::string task;
  Connection input;
  /// 0 if it is not running.
  pid_t process = 0;
};

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_DATA_BACKGROUNDTOOL_H
