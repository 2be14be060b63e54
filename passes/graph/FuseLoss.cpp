// Fuses a model's head with its cross-entropy, and marks the matrices that Muon may update.

#include "dialects/graph/Loss.h"
#include "passes/OptionTable.h"
#include "passes/Passes.h"
#include "passes/Utilities.h"
#include "passes/graph/AdapterNames.h"
#include "passes/graph/Head.h"

namespace zerocc {
#define GEN_PASS_DEF_GRAPHFUSELOSS
#include "passes/Passes.h.inc"
} // namespace zerocc

using namespace mlir;
using namespace zerocc;
using namespace zerocc::graph;

/// Does to a factor of the logits what the model does to their rows.
static Value moveAndScale(TensorBuilder &b, Value factor, const Head &head) {
  for (Operation *move : llvm::reverse(head.rowMoves)) {
    Operation *copy = b.clone(*move);
    copy->setOperand(0, factor);
    Value moved = copy->getResult(0);
    moved.setType(withLength(moved, typeOf(moved).getRank() - 1, shapeOf(factor).back()));
    factor = moved;
  }
  return static_cast<float>(head.scale) == 1 ? factor : b.mul(factor, head.scale);
}

static void fuse(CrossEntropyOp loss, Head head, int64_t chunkRows) {
  TensorBuilder b(loss.getLoc(), loss);
  Value weight = head.product.getRhs();
  if (!head.product.getTransposeRhs())
    weight = b.transpose(weight, {1, 0});

  Value hidden = moveAndScale(b, head.product.getLhs(), head);
  Value down = head.down ? moveAndScale(b, head.down, head) : Value();
  if (head.bias && static_cast<float>(head.scale) != 1)
    head.bias = b.mul(head.bias, head.scale);

  if (chunkRows <= 0)
    chunkRows = usualChunkRows(shapeOf(hidden)[0], shapeOf(hidden)[1]);
  loss.getCount().replaceAllUsesWith(countTargets(b, loss.getTargets()));
  loss.getSum().replaceAllUsesWith(LinearCrossEntropyOp::create(
      b, loss.getSum().getType(), hidden, weight, loss.getTargets(), head.bias, down, head.up,
      chunkRows, APFloat(static_cast<float>(head.softcap)), /*labelled_first=*/false,
      loss.getPerRow()));
}

static bool isEmbeddingOrHead(Value weights) {
  SetVector<Value> reached;
  reached.insert(weights);
  for (size_t i = 0; i < reached.size(); ++i)
    for (Operation *user : reached[i].getUsers()) {
      if (isa<GatherOp, LinearCrossEntropyOp>(user))
        return true;
      if (isa<TransposeOp, ReshapeOp, SliceOp, ConcatOp, arith::ExtFOp, arith::TruncFOp>(user))
        reached.insert(user->getResult(0));
    }
  return false;
}

namespace {

struct FuseLoss : ConfiguredPass<zerocc::impl::GraphFuseLossBase<FuseLoss>> {
  explicit FuseLoss(const StepOptions &options = {}) : ConfiguredPass(options, {"chunk-rows"}) {}

  void runOnOperation() override {
    ModuleOp module = getOperation();
    for (func::FuncOp function : module.getOps<func::FuncOp>())
      for (Block &block : function) {
        for (CrossEntropyOp loss : block.getOps<CrossEntropyOp>())
          if (std::optional<Head> head = matchHead(loss);
              head && elementTypeOf(head->product.getLhs()).isF32())
            fuse(loss, *head, options.chunkRows);
        eraseDeadOps(block);
      }

    DenseSet<StringRef> outer;
    module.walk([&](ReadOp read) {
      if (isEmbeddingOrHead(read) || read.getParameter().ends_with(kTrainedRowsSuffix))
        outer.insert(read.getParameter());
    });
    for (ParameterOp parameter : module.getOps<ParameterOp>())
      parameter.setHiddenMatrix(parameter.getMatrixType().getRank() == 2 &&
                                !outer.contains(parameter.getName()));
  }
};

} // namespace

std::unique_ptr<Pass> zerocc::createGraphFuseLoss(const StepOptions &options) {
  return std::make_unique<FuseLoss>(options);
}
