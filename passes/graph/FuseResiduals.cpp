// `graph-fuse-residuals`: makes the residual stream the addend of the matmul that ends a branch.

#include "passes/Passes.h"

namespace zerocc {
#define GEN_PASS_DEF_GRAPHFUSERESIDUALS
#include "passes/Passes.h.inc"
} // namespace zerocc

using namespace mlir;
using namespace zerocc;
using namespace zerocc::graph;

static void fuse(arith::AddFOp sum) {
  if (!sum->hasOneUse() || !isa<RelaxOp>(*sum->user_begin()))
    return;

  for (unsigned side : {0, 1}) {
    Value stream = sum->getOperand(side);
    auto branch = sum->getOperand(1 - side).getDefiningOp<MatmulOp>();
    if (!stream.getDefiningOp<RelaxOp>() || !branch || !branch->hasOneUse() ||
        !elementTypeOf(branch.getLhs()).isF32() || !branch.addTo(stream))
      continue;

    branch->moveBefore(sum);
    sum.replaceAllUsesWith(branch.getResult());
    sum.erase();
    return;
  }
}

namespace {

struct FuseResiduals : zerocc::impl::GraphFuseResidualsBase<FuseResiduals> {
  void runOnOperation() override {
    for (func::FuncOp function : getOperation().getOps<func::FuncOp>())
      llvm::for_each(llvm::to_vector(function.getOps<arith::AddFOp>()), fuse);
  }
};

} // namespace
