// Timelines as Chrome trace-event JSON, which Perfetto opens.

#ifndef ZEROCC_RUNTIME_PROFILE_TRACE_H
#define ZEROCC_RUNTIME_PROFILE_TRACE_H

#include "runtime/profile/Timeline.h"

namespace zerocc::report {

/// Each timeline is a process, and each stream one of its threads. A loop's ops appear once, and
/// one slice stands for its other trips.
std::string formatTrace(const plan::Plan &plan, std::span<const Timeline> timelines);

/// The measured timeline of a trace. Fails unless it was taken of this plan's step.
Timeline readProfile(const plan::Plan &plan, const std::filesystem::path &path);

} // namespace zerocc::report

#endif // ZEROCC_RUNTIME_PROFILE_TRACE_H
