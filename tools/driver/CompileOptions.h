// The flags that are fixed when compiling, as the parser knows them.

#ifndef ZEROCC_TOOLS_DRIVER_COMPILEOPTIONS_H
#define ZEROCC_TOOLS_DRIVER_COMPILEOPTIONS_H

#include "tools/driver/CommandLine.h"

namespace zerocc {

/// `line` must outlive parsing.
void addCompileFlags(CLI::App &app, CommandLine &line);

/// Those that `app` has parsed, but for any that name a file.
std::vector<std::string> shapingWords(const CLI::App &app);

} // namespace zerocc

#endif // ZEROCC_TOOLS_DRIVER_COMPILEOPTIONS_H
