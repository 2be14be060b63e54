// How reports spell names and amounts.

#ifndef ZEROCC_RUNTIME_PROFILE_WORDING_H
#define ZEROCC_RUNTIME_PROFILE_WORDING_H

#include "runtime/formats/Plan.h"

#include <string>

namespace zerocc::report {

std::string_view kindName(plan::CollectiveKind kind);
std::string_view phaseName(plan::Phase phase);
std::string_view axisName(plan::AxisKind kind);

/// "compute", "copies in". A further stream of one kind has a number: "copies in 2".
std::string streamName(const plan::Plan &plan, int stream);

/// "node, data".
std::string axisNames(const std::vector<plan::AxisKind> &axes);

std::string formatBytes(uint64_t bytes);
std::string formatSeconds(double seconds);

/// "1 row", "2,048 rows".
std::string counted(int64_t count, std::string_view noun);

} // namespace zerocc::report

#endif // ZEROCC_RUNTIME_PROFILE_WORDING_H
