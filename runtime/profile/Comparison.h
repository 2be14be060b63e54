// A measured step beside the predicted one.

#ifndef ZEROCC_RUNTIME_PROFILE_COMPARISON_H
#define ZEROCC_RUNTIME_PROFILE_COMPARISON_H

#include "runtime/profile/Timeline.h"

namespace zerocc::report {

/// Sums over one step.
struct ComparedOps {
  std::string name;
  int64_t calls = 0;
  double predicted = 0, measured = 0, bytes = 0, flops = 0;
};

/// Each list is in falling order of measured time.
struct Comparison {
  std::vector<ComparedOps> byKind, byDetail;
};

Comparison compare(const plan::Plan &plan, const Timeline &measured);

/// Tables of the whole step, by kind of op, and by kernel or shape.
std::string formatComparison(const plan::Plan &plan, const Timeline &measured);

} // namespace zerocc::report

#endif // ZEROCC_RUNTIME_PROFILE_COMPARISON_H
