// The commands of the `zerocc` tool. Each throws an Error on bad input.

#ifndef ZEROCC_TOOLS_DRIVER_COMMANDS_H
#define ZEROCC_TOOLS_DRIVER_COMMANDS_H

#include "tools/driver/CommandLine.h"

namespace zerocc {

void compile(const CommandLine &line);

/// Replaces this process with the training binary.
[[noreturn]] void train(const CommandLine &line);

/// Prints the longest row that fits.
void fit(const CommandLine &line);

void preview(const CommandLine &line);

void merge(const CommandLine &line);

void convert(const CommandLine &line);

void calibrate(const CommandLine &line);

/// Replaces this process with the Python tool that finishes the report.
[[noreturn]] void doctor();

/// Refuses an `-o` that cannot be a file, or that is an input.
void checkOutput(const CommandLine &line);

} // namespace zerocc

#endif // ZEROCC_TOOLS_DRIVER_COMMANDS_H
