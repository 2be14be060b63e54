#include "dialects/graph/TensorBuilder.h"
#include "passes/Passes.h"
#include "passes/Utilities.h"

namespace zerocc {
#define GEN_PASS_DEF_GRAPHRELAXRESIDUALS
#include "passes/Passes.h.inc"
} // namespace zerocc

using namespace mlir;
using namespace zerocc;
using namespace zerocc::graph;

/// Whether a matmul that `branch` depends on depends on `stream`.
static bool branchesFrom(Value branch, Value stream) {
  // Far more than a layer has, and it keeps the search linear.
  constexpr size_t kMostOps = 1024;
  Operation *start = stream.getDefiningOp();
  if (!start || isa<BroadcastOp, arith::ConstantOp, ReadOp>(start))
    return false;
  llvm::SetVector<std::pair<Value, unsigned>> reached;
  reached.insert({branch, false});
  for (size_t next = 0; next < std::min(reached.size(), kMostOps); ++next) {
    auto [value, afterMatmul] = reached[next];
    if (value == stream && afterMatmul)
      return true;
    if (Operation *op = value.getDefiningOp(); op && start->isBeforeInBlock(op))
      for (Value operand : op->getOperands())
        reached.insert({operand, afterMatmul || isa<MatmulOp>(op)});
  }
  return false;
}

namespace {

struct RelaxResiduals : zerocc::impl::GraphRelaxResidualsBase<RelaxResiduals> {
  void runOnOperation() override {
    func::FuncOp model = requireFunction(getOperation(), kModelFunction, "a model must define it");
    if (!model)
      return signalPassFailure();
    SetVector<Value> stream;
    for (arith::AddFOp sum : model.getOps<arith::AddFOp>())
      for (unsigned side : {0, 1})
        // A loss and its penalty are no activations.
        if (elementTypeOf(sum).isF32() && shapeOf(sum).size() > 1 && shapeOf(sum).back() > 1 &&
            branchesFrom(sum->getOperand(1 - side), sum->getOperand(side)))
          stream.insert_range(ArrayRef<Value>{sum->getOperand(side), sum});

    for (Value value : stream) {
      TensorBuilder b(value.getLoc(), value.getDefiningOp()->getNextNode());
      Value relaxed = b.relax(value);
      value.replaceAllUsesExcept(relaxed, relaxed.getDefiningOp());
    }
  }
};

} // namespace
