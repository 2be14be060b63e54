// `zero-prefetch`: starts each gather as early as the planner decided.

#include "passes/Passes.h"
#include "passes/Utilities.h"

namespace zerocc {
#define GEN_PASS_DEF_ZEROPREFETCH
#include "passes/Passes.h.inc"
} // namespace zerocc

using namespace mlir;
using namespace zerocc;
using namespace zerocc::zero;

/// Moves `gather` up past `lead` compute ops. It stops at an earlier gather, since gathers must
/// keep their order, and at the op that makes its operand.
static void hoist(Operation *gather, int64_t lead, const DenseSet<Operation *> &earlierGathers) {
  Operation *destination = gather;
  for (Operation *op = gather->getPrevNode(); op && lead > 0; op = op->getPrevNode()) {
    if (earlierGathers.contains(op) || llvm::is_contained(op->getUsers(), gather))
      break;
    if (isCompute(op)) {
      destination = op;
      --lead;
    }
  }

  if (destination != gather)
    gather->moveBefore(destination);
}

namespace {

struct Prefetch : zerocc::impl::ZeroPrefetchBase<Prefetch> {
  void runOnOperation() override {
    DenseSet<Operation *> hoisted;
    getOperation().walk([&](Operation *op) {
      if (std::optional<int64_t> lead = kLeadAttr.take(op)) {
        hoist(op, *lead, hoisted);
        hoisted.insert(op);
      }
    });
  }
};

} // namespace
