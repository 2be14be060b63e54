// How often calibration repeats its probes, and which of their times count.

#ifndef ZEROCC_RUNTIME_CALIBRATE_ROUNDS_H
#define ZEROCC_RUNTIME_CALIBRATE_ROUNDS_H

#include "runtime/Backend.h"

#include <functional>
#include <vector>

namespace zerocc::runtime {

/// Runs one probe, and returns the seconds that it took.
using TimeProbe = std::function<double(size_t index)>;

/// Each probe's median time on this rank. After a round that warms up, all ranks repeat the probes
/// for `seconds`, and at least three times.
std::vector<double> medianSeconds(size_t probes, const TimeProbe &time, double seconds,
                                  HostChannel &channel);

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_CALIBRATE_ROUNDS_H
