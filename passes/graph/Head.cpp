// Traces logits back to their matmul, through a bias, a factor, a soft cap and moves of rows.

#include "passes/graph/Head.h"

using namespace mlir;
using namespace zerocc;
using namespace zerocc::graph;

std::optional<Scaled> zerocc::matchScaled(Value tensor) {
  Operation *op = tensor.getDefiningOp();
  if (!isa_and_present<arith::MulFOp, arith::DivFOp>(op))
    return {};
  bool multiplies = isa<arith::MulFOp>(op);
  if (std::optional<double> number = splatOf(op->getOperand(1)))
    return Scaled{op->getOperand(0), multiplies ? *number : 1 / *number};
  if (std::optional<double> number = splatOf(op->getOperand(0)); number && multiplies)
    return Scaled{op->getOperand(1), *number};
  return {};
}

static bool movesOnlyRows(Operation *op) {
  if (auto transpose = dyn_cast_if_present<TransposeOp>(op))
    return transpose.getPermutation().back() + 1 == std::ssize(transpose.getPermutation());
  return isa_and_present<ReshapeOp, SliceOp>(op) &&
         shapeOf(op->getOperand(0)).back() == shapeOf(op->getResult(0)).back();
}

/// Takes a bias out of `logits`, if that is a sum of one and something else.
static Value takeBias(Value &logits) {
  auto add = logits.getDefiningOp<arith::AddFOp>();
  for (unsigned side = 0; add && side < 2; ++side)
    if (auto row = add->getOperand(side).getDefiningOp<BroadcastOp>();
        row && shapeOf(row.getInput()) == shapeOf(logits).take_back()) {
      logits = add->getOperand(1 - side);
      return row.getInput();
    }
  return {};
}

/// Takes out of `head.product` the correction that graph-lora adds for trained tokens.
static void takeCorrection(Head &head) {
  MatmulOp sum = head.product;
  auto product = sum.getAddend() ? sum.getAddend().getDefiningOp<MatmulOp>() : nullptr;
  if (!product || product.getType() != sum.getType() || sum.getRhs().getDefiningOp<ReadOp>() ||
      sum.getTransposeLhs() || !sum.getTransposeRhs() || !sum.getAlpha().isExactlyValue(1) ||
      !sum.getBeta().isExactlyValue(1) || !elementTypeOf(sum.getLhs()).isF32())
    return;
  head.product = product;
  head.down = sum.getLhs();
  head.up = sum.getRhs();
}

std::optional<Head> zerocc::matchHead(CrossEntropyOp loss) {
  Head head;
  Value logits = loss.getLogits();
  while (!logits.getDefiningOp<MatmulOp>()) {
    Operation *op = logits.getDefiningOp();
    std::optional<Scaled> scaled = matchScaled(logits);
    if (movesOnlyRows(op)) {
      head.rowMoves.push_back(op);
      logits = op->getOperand(0);
      continue;
    }
    if (head.bias)
      return {};
    if (scaled) {
      head.scale *= scaled->factor;
      logits = scaled->value;
    } else if (isa_and_present<math::TanhOp>(op) && head.softcap == 0 && head.scale > 0) {
      head.softcap = head.scale;
      logits = op->getOperand(0);
    } else if (head.bias = takeBias(logits); !head.bias) {
      return {};
    }
  }
  head.product = logits.getDefiningOp<MatmulOp>();
  takeCorrection(head);
  if (head.product.getType().getRank() != 2 || head.product.getTransposeLhs() ||
      head.product.getAddend() || !head.product.getAlpha().isExactlyValue(1) ||
      !std::isfinite(static_cast<float>(head.softcap)))
    return {};
  return head;
}

DenseSet<Operation *> zerocc::findHeads(Operation *model) {
  DenseSet<Operation *> products;
  model->walk([&](CrossEntropyOp loss) {
    if (std::optional<Head> head = matchHead(loss))
      products.insert(head->product);
  });
  return products;
}

/// Every chunk reads the weight twice and adds into its gradient, so a chunk must be tall enough to
/// stay compute-bound; and each is written out in the IR, so there are few.
int64_t zerocc::usualChunkRows(int64_t rows, int64_t hiddenWidth) {
  constexpr int64_t kRowMultiple = 256, kMaxChunks = 16;
  return llvm::alignTo(std::max(hiddenWidth / 4, llvm::divideCeilSigned(rows, kMaxChunks)),
                       kRowMultiple);
}
