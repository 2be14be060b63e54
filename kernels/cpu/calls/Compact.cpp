// The call `compact` on the CPU.

#include "kernels/calls/Compact.h"
#include "kernels/cpu/Calls.h"

#include <algorithm>

namespace zerocc::kernels::cpu {

Task prepareCompact(CallContext &, const Call &call) {
  return [args = CompactCall::arguments(call)] {
    int32_t next = 0;
    for (int32_t index = 0; index < args.count; ++index) {
      args.places[index] = args.input[index] < 0 ? -1 : next;
      if (args.input[index] >= 0) {
        args.kept[next] = args.input[index];
        args.sources[next++] = index;
      }
    }

    std::fill(args.kept + next, args.kept + args.count, -1);
    std::fill(args.sources + next, args.sources + args.count, -1);
  };
}

} // namespace zerocc::kernels::cpu
