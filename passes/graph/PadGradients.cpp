// `graph-pad-gradients`: appends to a vector's gradient the zeros that follow it in its bucket.

#include "dialects/graph/TensorBuilder.h"
#include "passes/Passes.h"
#include "passes/Utilities.h"

namespace zerocc {
#define GEN_PASS_DEF_GRAPHPADGRADIENTS
#include "passes/Passes.h.inc"
} // namespace zerocc

using namespace mlir;
using namespace zerocc;
using namespace zerocc::graph;

static void pad(GradientOp gradient) {
  Value value = gradient.getValue();
  int64_t length = shapeOf(value)[0], padded = llvm::alignTo(length, kernels::kBlockElements);
  if (shapeOf(value).size() != 1 || length == padded)
    return;

  // With the same axes as the sums, the zeros are written by the same kernel.
  if (auto flattened = value.getDefiningOp<ReshapeOp>())
    value = flattened.getInput();
  Operation *producer = value.getDefiningOp();
  if (!producer || !isFusable(producer) || isSource(producer) || shapeOf(value).back() != length)
    return;

  TensorBuilder b(producer->getLoc(), gradient);
  Value zeros = b.splat(withLength(value, typeOf(value).getRank() - 1, padded - length), 0);
  gradient.getValueMutable().assign(b.reshape(b.concat({value, zeros}, -1), padded));
}

namespace {

struct PadGradients : zerocc::impl::GraphPadGradientsBase<PadGradients> {
  void runOnOperation() override { getOperation().walk(pad); }
};

} // namespace
