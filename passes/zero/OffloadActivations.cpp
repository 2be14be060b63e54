// `zero-offload-activations`: copies saved activations to the host, and back before they are
// needed.

#include "passes/Passes.h"
#include "passes/Utilities.h"

namespace zerocc {
#define GEN_PASS_DEF_ZEROOFFLOADACTIVATIONS
#include "passes/Passes.h.inc"
} // namespace zerocc

using namespace mlir;
using namespace zerocc;
using namespace zerocc::zero;

namespace {

/// The compute ops of a block, and for each op the number of those before it.
class Positions {
public:
  explicit Positions(Block &block) {
    for (Operation &op : block) {
      positions[&op] = std::ssize(computes);
      if (isCompute(&op))
        computes.push_back(&op);
    }
  }

  /// The first of the op's own reads and views, which stand just before it.
  Operation *startOf(int64_t position) const {
    Operation *op = computes[position];
    while (op->getPrevNode() && isSource(op->getPrevNode()))
      op = op->getPrevNode();
    return op;
  }

  bool isFrom(int64_t position, Operation *op) const { return positions.lookup(op) >= position; }

  SmallVector<Operation *> computes;

private:
  DenseMap<Operation *, int64_t> positions;
};

void offload(Value value, const Positions &positions, int64_t awaited, int64_t restored) {
  ImplicitLocOpBuilder b(value.getLoc(), value.getDefiningOp()->getNextNode());
  auto type = b.getType<EvictedType>(graph::typeOf(value));
  auto sent = EvictOp::create(b, type, value);

  Operation *last = positions.computes[awaited];
  b.setInsertionPointAfter(last == value.getDefiningOp() ? sent : last);
  Value held = AwaitOp::create(b, type, sent.getResult());

  b.setInsertionPoint(positions.startOf(restored));
  value.replaceUsesWithIf(RestoreOp::create(b, value.getType(), held), [&](OpOperand &use) {
    return positions.isFrom(restored, use.getOwner());
  });
}

LogicalResult offloadActivations(Block &block) {
  Positions positions(block);
  for (auto [position, op] : llvm::enumerate(positions.computes)) {
    DenseI64ArrayAttr planned = kEvictAttr.take(op);
    for (int64_t at = 0; planned && at < planned.size(); at += 3) {
      int64_t result = planned[at], awaited = planned[at + 1], restored = planned[at + 2];
      if (result < 0 || result >= op->getNumResults() || awaited < 0 || restored <= awaited ||
          std::cmp_greater_equal(restored, positions.computes.size() - position))
        return op->emitOpError("must evict one of its results, and restore it after the wait");
      offload(op->getResult(result), positions, position + awaited, position + restored);
    }
  }
  return success();
}

struct OffloadActivations : zerocc::impl::ZeroOffloadActivationsBase<OffloadActivations> {
  void runOnOperation() override {
    for (func::FuncOp function : getOperation().getOps<func::FuncOp>())
      for (Block &block : function)
        if (failed(offloadActivations(block)))
          return signalPassFailure();
  }
};

} // namespace
