// The `main` of `zerocc`, which runs the subcommand that was asked for.

#include "runtime/launch/Launcher.h"
#include "tools/driver/Commands.h"

#include <cstdio>
#include <exception>

int main(int argc, char **argv) try {
  using Command = zerocc::CommandLine::Command;
  zerocc::runtime::dropLocalRank(argc, argv);
  std::optional<zerocc::CommandLine> line = zerocc::parseCommandLine(argc, argv);
  if (!line)
    return 0;
  switch (line->command) {
  case Command::Compile:
    zerocc::compile(*line);
    break;
  case Command::Fit:
    zerocc::fit(*line);
    break;
  case Command::Preview:
    zerocc::preview(*line);
    break;
  case Command::Merge:
    zerocc::merge(*line);
    break;
  case Command::Convert:
    zerocc::convert(*line);
    break;
  case Command::Calibrate:
    zerocc::calibrate(*line);
    break;
  case Command::Doctor:
    zerocc::doctor();
  case Command::Train:
    zerocc::train(*line);
  }
  return 0;
} catch (const std::exception &error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
