// `graph-compact-loss`: reorders the rows of a model's head, the labelled ones first.

#include "dialects/graph/TensorBuilder.h"
#include "passes/Passes.h"
#include "passes/Utilities.h"

namespace zerocc {
#define GEN_PASS_DEF_GRAPHCOMPACTLOSS
#include "passes/Passes.h.inc"
} // namespace zerocc

using namespace mlir;
using namespace zerocc;
using namespace zerocc::graph;

static void compact(LinearCrossEntropyOp loss) {
  TensorBuilder b(loss.getLoc(), loss);
  Type indices = loss.getTargets().getType();
  auto order = CompactOp::create(b, indices, indices, indices, loss.getTargets());
  Value readers = b.reshape(order.getPlaces(), {shapeOf(order.getPlaces())[0], 1});

  // A matmul would round these rows anyway, so they may move in the training type.
  auto reorder = [&](Value rows) -> Value {
    return WindowsOp::create(b, rows.getType(), b.allowDowncast(rows), order.getSources(), readers);
  };
  loss.getHiddenMutable().assign(reorder(loss.getHidden()));
  if (loss.getDown())
    loss.getDownMutable().assign(reorder(loss.getDown()));

  loss.getTargetsMutable().assign(order.getKept());
  loss.setLabelledFirst(true);
  if (!loss.getPerRow())
    return;

  b.setInsertionPointAfter(loss);
  auto restored = WindowsOp::create(b, loss.getType(), loss, order.getPlaces(),
                                    b.reshape(order.getSources(), shapeOf(readers)));
  loss.getSum().replaceAllUsesExcept(restored, restored);
}

namespace {

struct CompactLoss : zerocc::impl::GraphCompactLossBase<CompactLoss> {
  void runOnOperation() override {
    func::FuncOp model = requireFunction(getOperation(), kModelFunction, "a model must define it");
    if (!model)
      return signalPassFailure();

    Value input = findInput(model, "targets");
    for (LinearCrossEntropyOp loss : model.getOps<LinearCrossEntropyOp>()) {
      auto flattened = loss.getTargets().getDefiningOp<ReshapeOp>();
      bool hasSeveralChunks = std::cmp_less(loss.getChunkRows(), shapeOf(loss.getHidden())[0]);
      if (flattened && flattened.getInput() == input && hasSeveralChunks)
        compact(loss);
    }
  }
};

} // namespace
