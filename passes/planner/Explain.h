// Why a plan is what it is, found by trying the alternatives.

#ifndef ZEROCC_PASSES_PLANNER_EXPLAIN_H
#define ZEROCC_PASSES_PLANNER_EXPLAIN_H

#include "passes/planner/Search.h"

namespace zerocc::planner {

struct Explanation {
  std::string subject, choice, reason;
};

std::vector<Explanation> explain(SearchSpace &space, const Choice &choice);

/// A warning that names the config's bounds which cost over 2% of the step, if any do.
std::optional<std::string> findCostlyBounds(const SearchSpace &bounded, const Choice &choice);

} // namespace zerocc::planner

#endif // ZEROCC_PASSES_PLANNER_EXPLAIN_H
