// `zero-expand-muon`: writes out the Newton-Schulz iteration.

#include "dialects/graph/TensorBuilder.h"
#include "passes/Passes.h"

#include <cmath>

namespace zerocc {
#define GEN_PASS_DEF_ZEROEXPANDMUON
#include "passes/Passes.h.inc"
} // namespace zerocc

using namespace mlir;
using namespace zerocc;
using namespace zerocc::graph;

/// Of one matrix, or of each in a batch.
static Value newtonSchulz(TensorBuilder &b, Value matrix) {
  constexpr int kSteps = 5;
  constexpr float kLinear = 3.4445F, kCubic = -4.7750F, kQuintic = 2.0315F;
  int64_t rows = shapeOf(matrix).drop_back().back(), columns = shapeOf(matrix).back();
  bool tall = rows > columns;

  Value wide = b.convert(matrix, b.getF32Type());
  Value norm = b.apply<math::SqrtOp>(b.sum(b.sum(b.mul(wide, wide), -1), -2));
  Value x = b.convert(b.div(wide, b.add(norm, 1e-7)), elementTypeOf(matrix));
  for (int step = 1; step <= kSteps; ++step) {
    // The Gram matrix is the smaller of x x' and x' x; a tall x takes its polynomial on the right.
    Value gram = b.matmul(x, x, {.transposeLhs = tall, .transposeRhs = !tall});
    Value polynomial = b.matmul(gram, gram, {.addend = gram, .alpha = kQuintic, .beta = kCubic});
    float scale = step == kSteps && tall ? std::sqrt(static_cast<float>(rows) / columns) : 1;
    x = b.matmul(tall ? x : polynomial, tall ? polynomial : x,
                 {.addend = x, .alpha = scale, .beta = scale * kLinear});
  }
  return x;
}

namespace {

struct ExpandMuon : zerocc::impl::ZeroExpandMuonBase<ExpandMuon> {
  void runOnOperation() override {
    getOperation().walk([](zero::OrthogonalizeOp op) {
      TensorBuilder b(op.getLoc(), op);
      auto owned = cast<zero::OwnedType>(op.getType());
      auto onOwner = zero::OnOwnerOp::create(b, owned, op.getMatrix());
      Block *body = b.createBlock(&onOwner.getRegion(), {}, owned.getTensor(), op.getLoc());
      zero::YieldOp::create(b, newtonSchulz(b, body->getArgument(0)));
      op->replaceAllUsesWith(onOwner);
      op.erase();
    });
  }
};

} // namespace
