// Prints a job's first rows, for `zerocc preview`.

#ifndef ZEROCC_TOOLS_DRIVER_PREVIEW_H
#define ZEROCC_TOOLS_DRIVER_PREVIEW_H

#include "runtime/formats/Plan.h"
#include "tools/driver/CommandLine.h"

namespace zerocc {

/// `plan` needs only what `DataLoader` reads.
void printFirstRows(const plan::PlanT &plan, const CommandLine &line);

} // namespace zerocc

#endif // ZEROCC_TOOLS_DRIVER_PREVIEW_H
