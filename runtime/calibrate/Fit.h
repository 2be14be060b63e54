// From timings to rates, under the formula of Rates.h.

#ifndef ZEROCC_RUNTIME_CALIBRATE_FIT_H
#define ZEROCC_RUNTIME_CALIBRATE_FIT_H

#include "runtime/formats/Rates.h"

#include <span>
#include <vector>

namespace zerocc::runtime {

/// The time of a few kernels, or of a few collectives, in a row.
struct Sample {
  /// The figure that it is there to find.
  double Rates::*rate = nullptr;
  /// A collective's bytes are those that a rank sends.
  double calls = 0, flops = 0, bytes = 0;
  double seconds = 0;
  /// For matmuls: what they take the time of, beside the `flops` that they compute.
  MatmulLoad load = {};
};

/// Sets each rate that has samples, so that their relative errors are least, and returns those
/// that it set.
std::vector<double Rates::*> fitRates(std::span<const Sample> samples, Rates &rates);

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_CALIBRATE_FIT_H
