// Follows positions through a model, and refuses any that a 16-bit float would blur.

#include "passes/Passes.h"
#include "passes/Utilities.h"

#include "mlir/IR/TypeUtilities.h"

namespace zerocc {
#define GEN_PASS_DEF_GRAPHVERIFYPRECISION
#include "passes/Passes.h.inc"
} // namespace zerocc

using namespace mlir;
using namespace zerocc;
using namespace zerocc::graph;

namespace {

/// What went into a value since the last op that consumes positions.
struct Origin {
  bool positions = false, indices = false;
  Operation *rounding = nullptr;
};

/// Whether an operand only chooses among other operands' elements, as a lookup's indices and
/// the integers of a library call do.
bool onlySelects(OpOperand &use) {
  return isa<GatherOp, LibraryCall>(use.getOwner()) && isa<IntegerType>(elementTypeOf(use.get()));
}

LogicalResult verifyPrecision(func::FuncOp function) {
  DenseMap<Value, Origin> origins;
  if (Value positions = findInput(function, "positions"))
    origins[positions].positions = true;

  for (Operation &op : function.getOps()) {
    Origin origin{.indices = isa<IotaOp>(op)};
    for (OpOperand &use : op.getOpOperands()) {
      Origin part = onlySelects(use) ? Origin() : origins.lookup(use.get());
      origin.positions |= part.positions;
      origin.indices |= part.indices;
      origin.rounding = origin.rounding ? origin.rounding : part.rounding;
    }

    bool isWave = isa<math::SinOp, math::CosOp>(op);
    if (isWave && origin.rounding && (origin.positions || origin.indices)) {
      InFlightDiagnostic error = emitError(
          op.getLoc(), "this angle passed through a 16-bit float, which cannot tell long positions "
                       "apart; compute it in f32 and round its sine and cosine");
      error.attachNote(origin.rounding->getLoc()) << "the 16-bit value is here";
      return error;
    }
    if (isWave || isa<arith::CmpIOp, arith::CmpFOp>(op))
      continue;
    for (Value result : op.getResults()) {
      Type element = getElementTypeOrSelf(result);
      bool narrow = element.isBF16() || element.isF16();
      if (narrow && origin.positions)
        return emitError(op.getLoc()) << "positions pass through " << element
                                      << ", which cannot tell long ones apart; keep them in f32";
      origins[result] = {origin.positions, origin.indices,
                         narrow && !origin.rounding ? &op : origin.rounding};
    }
  }
  return success();
}

struct VerifyPrecision : zerocc::impl::GraphVerifyPrecisionBase<VerifyPrecision> {
  void runOnOperation() override {
    for (func::FuncOp function : getOperation().getOps<func::FuncOp>())
      if (failed(verifyPrecision(function)))
        return signalPassFailure();
    markAllAnalysesPreserved();
  }
};

} // namespace
