// Finds the residual stream of an exported model, and lets mixed precision hold it in the training
// type, as the built-in models do.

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

static kernels::WorkKind workKindOf(Operation *op) {
  auto call = dyn_cast<LibraryCall>(op);
  return call ? call.getWork().kind : kernels::WorkKind::Streaming;
}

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
    if (Operation *op = value.getDefiningOp(); op && start->isBeforeInBlock(op)) {
      bool multiplied = afterMatmul || workKindOf(op) == kernels::WorkKind::Matmul;
      for (Value operand : op->getOperands())
        reached.insert({operand, multiplied});
    }
  }
  return false;
}

/// The values that come from layers' outputs alone. An input, a position or a mask that is mixed in
/// may need all its bits, as a coordinate does that a layer refines.
static DenseSet<Value> findActivations(Block &body) {
  constexpr double kMaskingNumber = 1e4;
  DenseSet<Value> activations, exact;
  for (Value argument : body.getArguments())
    if (elementTypeOf(argument).isF32())
      exact.insert(argument);
  for (Operation &op : body) {
    auto reads = [&](const DenseSet<Value> &values) {
      return llvm::any_of(op.getOperands(), [&](Value each) { return values.contains(each); });
    };
    bool isLayer = workKindOf(&op) != kernels::WorkKind::Streaming ||
                   (isa<GatherOp>(op) && op.getOperand(0).getDefiningOp<ReadOp>());
    bool masks = isa<arith::ConstantOp>(op) &&
                 std::abs(splatOf(op.getResult(0)).value_or(0)) >= kMaskingNumber &&
                 elementTypeOf(op.getResult(0)).isF32();
    if (!isLayer && (masks || isa<arith::SIToFPOp>(op) || reads(exact)))
      exact.insert_range(op.getResults());
    else if (isLayer || reads(activations))
      activations.insert_range(op.getResults());
  }
  return activations;
}

namespace {

struct RelaxResiduals : zerocc::impl::GraphRelaxResidualsBase<RelaxResiduals> {
  void runOnOperation() override {
    func::FuncOp model = requireFunction(getOperation(), kModelFunction, "a model must define it");
    if (!model)
      return signalPassFailure();
    DenseSet<Value> activations = findActivations(model.front());
    SetVector<Value> stream;
    for (arith::AddFOp sum : model.getOps<arith::AddFOp>())
      for (unsigned side : {0, 1})
        // A loss and its penalty are no activations.
        if (elementTypeOf(sum).isF32() && shapeOf(sum).size() > 1 && shapeOf(sum).back() > 1 &&
            activations.contains(sum) && activations.contains(sum->getOperand(side)) &&
            branchesFrom(sum->getOperand(1 - side), sum->getOperand(side)))
          stream.insert_range(ArrayRef<Value>{sum->getOperand(side), sum});

    for (Value value : stream) {
      TensorBuilder b(value.getLoc(), value.getDefiningOp()->getNextNode());
      Value marked = b.allowDowncast(value);
      value.replaceAllUsesExcept(marked, marked.getDefiningOp());
    }
  }
};

} // namespace
