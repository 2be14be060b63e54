// The outputs of zerocc-dump. A null `measured` means that there is no profile.

#ifndef ZEROCC_TOOLS_DUMP_REPORT_H
#define ZEROCC_TOOLS_DUMP_REPORT_H

#include "runtime/profile/Timeline.h"

namespace zerocc::report {

/// The job, its predicted speed, the planner's decisions, memory and collectives, for a person.
std::string formatTables(const plan::Plan &plan);

std::string formatJson(const plan::Plan &plan, const Timeline *measured = nullptr);

/// One page that needs no other file.
std::string formatHtml(const plan::Plan &plan, const Timeline *measured = nullptr);

} // namespace zerocc::report

#endif // ZEROCC_TOOLS_DUMP_REPORT_H
