// Counts a rank's steps by row length, and what a step sends.

#ifndef ZEROCC_RUNTIME_EXEC_STEPTALLY_H
#define ZEROCC_RUNTIME_EXEC_STEPTALLY_H

#include "runtime/formats/Traffic.h"

#include <fmt/core.h>

#include <map>

namespace zerocc::runtime {

/// The steps that a rank has run at each row length, and what one of the longest sent. Shorter
/// ones may send less, since they recompute less.
class StepTally {
public:
  /// `before` and `after` are the communicator's totals round the step.
  void add(int64_t rowLength, plan::Traffic before, plan::Traffic after) {
    ++steps[rowLength];
    if (rowLength == steps.rbegin()->first)
      sent = {after.collectives - before.collectives, after.sentBytes - before.sentBytes};
  }

  plan::Traffic traffic() const { return sent; }

  /// As in {"128": 40, "256": 2}.
  std::string formatJson() const {
    std::string members;
    for (auto [rowLength, count] : steps)
      members += fmt::format(R"({}"{}": {})", members.empty() ? "" : ", ", rowLength, count);
    return "{" + members + "}";
  }

private:
  std::map<int64_t, int64_t> steps;
  plan::Traffic sent;
};

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_EXEC_STEPTALLY_H
