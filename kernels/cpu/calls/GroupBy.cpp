// The call `group_by` on the CPU.

#include "kernels/calls/GroupBy.h"
#include "kernels/cpu/Calls.h"

#include <algorithm>

namespace zerocc::kernels::cpu {
namespace {

bool isGroup(const GroupByArguments &args, int32_t key) { return key >= 0 && key < args.groups; }

void countKeys(const GroupByArguments &args) {
  std::fill_n(args.sizes, args.groups, 0);
  for (int64_t index = 0; index < args.count; ++index)
    if (int32_t key = args.keys[index]; isGroup(args, key))
      ++args.sizes[key];
}

/// Gives each group its first row, and cuts its size to the rows that its part has left.
void allotRows(const GroupByArguments &args) {
  int64_t groupsOfPart = args.groups / args.parts;
  auto rowsOfPart = static_cast<int32_t>(args.rows / args.parts);

  for (int32_t part = 0; part < args.parts; ++part) {
    int32_t next = part * rowsOfPart, end = next + rowsOfPart;
    for (int64_t group = part * groupsOfPart; group < (part + 1) * groupsOfPart; ++group) {
      args.starts[group] = next;
      args.sizes[group] = std::min(args.sizes[group], end - next);
      next += args.sizes[group];
    }
    std::fill(args.sources + next, args.sources + end, -1);
  }
}

void placeElements(const GroupByArguments &args) {
  std::fill_n(args.counters, args.groups, 0);
  for (int32_t index = 0; index < args.count; ++index) {
    int32_t key = args.keys[index];
    bool fits = isGroup(args, key) && args.counters[key] < args.sizes[key];

    args.places[index] = fits ? args.starts[key] + args.counters[key]++ : -1;
    if (fits)
      args.sources[args.places[index]] = index;
  }
}

} // namespace

Task prepareGroupBy(CallContext &, const Call &call) {
  return [args = GroupByCall::arguments(call)] {
    countKeys(args);
    allotRows(args);
    placeElements(args);
  };
}

} // namespace zerocc::kernels::cpu
