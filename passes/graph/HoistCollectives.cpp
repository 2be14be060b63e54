// `graph-hoist-collectives`: starts each collective on an activation as soon as that is computed.

#include "passes/Passes.h"
#include "passes/Utilities.h"

namespace zerocc {
#define GEN_PASS_DEF_GRAPHHOISTCOLLECTIVES
#include "passes/Passes.h.inc"
} // namespace zerocc

using namespace mlir;
using namespace zerocc;

static void hoistCollectives(Block &block) {
  // Collectives of one op's results keep their order.
  DenseMap<Operation *, Operation *> lastAfter;
  Operation *phase = nullptr;

  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block))) {
    if (isa<graph::PhaseOp>(op))
      phase = op;
    if (!isa<zero::CommunicateOp>(op))
      continue;

    // Fusion has given it views of its own, which go with it.
    SmallVector<Operation *> chain{op};
    Operation *producer = op->getOperand(0).getDefiningOp();
    for (; producer && isView(producer); producer = producer->getOperand(0).getDefiningOp())
      chain.push_back(producer);
    if (!producer || isSource(producer) || (phase && producer->isBeforeInBlock(phase)))
      continue;

    Operation *&last = lastAfter.try_emplace(producer, producer).first->second;
    for (Operation *link : llvm::reverse(chain))
      if (last->isBeforeInBlock(link))
        link->moveAfter(std::exchange(last, link));
  }
}

namespace {

struct HoistCollectives : zerocc::impl::GraphHoistCollectivesBase<HoistCollectives> {
  void runOnOperation() override {
    for (func::FuncOp function : getOperation().getOps<func::FuncOp>())
      for (Block &block : function)
        hoistCollectives(block);
  }
};

} // namespace
