// `zero-bucket`: turns reads and gradients of parameters into those of their buckets.

#include "passes/Passes.h"
#include "passes/Weights.h"
#include "passes/zero/BucketStates.h"

#include <map>

namespace zerocc {
#define GEN_PASS_DEF_ZEROBUCKET
#include "passes/Passes.h.inc"
} // namespace zerocc

using namespace mlir;
using namespace zerocc;
using namespace zerocc::zero;

namespace {

/// Where a parameter or a stack lies.
struct Slot {
  BucketOp bucket;
  int64_t offset;
  StateOp scales;
  /// The parameters that it covers.
  size_t parameters = 1;
};

/// Rewrites one function.
class BucketRewriter {
public:
  explicit BucketRewriter(const DenseMap<Attribute, Slot> &slots) : slots(slots) {}

  LogicalResult run(func::FuncOp function) {
    for (Operation &op : llvm::make_early_inc_range(function.getOps())) {
      if (!isa<graph::ReadOp, graph::ScalesOp, graph::GradientOp>(op))
        continue;

      auto slot = slots.find(op.getAttr("parameter"));
      if (slot == slots.end())
        return op.emitOpError("names a parameter that is in no bucket; run --zero-plan first");

      if (auto read = dyn_cast<graph::ReadOp>(op))
        rewrite(read, slot->second);
      else if (auto gradient = dyn_cast<graph::GradientOp>(op))
        rewrite(gradient, slot->second);
      else if (failed(rewrite(cast<graph::ScalesOp>(op), slot->second)))
        return op.emitOpError("names a parameter whose bucket has no scales for it");
      op.erase();
    }

    if (!pendingGradients.empty())
      return pendingGradients.begin()->first.first->emitOpError(
          "gets gradients of only some of its parameters");
    return success();
  }

private:
  /// A read becomes a view. Those to which the planner gave one fetch number share a `zero.fetch`.
  void rewrite(graph::ReadOp read, Slot slot) {
    ImplicitLocOpBuilder b(read.getLoc(), read);
    FetchOp &fetch = fetches[{slot.bucket, kFetchAttr.get(read).value_or(-1)}];
    if (!fetch) {
      fetch = FetchOp::create(b, slot.bucket.getFetchedType(), slot.bucket.getName());
      if (std::optional<int64_t> lead = kLeadAttr.get(read))
        kLeadAttr.set(fetch, *lead);
    }

    read.replaceAllUsesWith(ViewOp::create(b, read.getType(), fetch, slot.offset).getResult());
  }

  /// Scales are whole on every rank, and need no fetch.
  static LogicalResult rewrite(graph::ScalesOp scales, Slot slot) {
    SmallVector<ScaledTensor> tensors = slot.bucket.getScaledTensors();
    auto *tensor = std::ranges::find(tensors, slot.offset, &ScaledTensor::begin);
    if (!slot.scales || tensor == tensors.end())
      return failure();

    ImplicitLocOpBuilder b(scales.getLoc(), scales);
    Value own = ViewOp::create(b, scales.getType(), loadState(b, slot.scales), tensor->firstScale);
    scales.replaceAllUsesWith(own);
    return success();
  }

  /// A bucket's gradients are packed and contributed where the last of them appears.
  void rewrite(graph::GradientOp gradient, Slot slot) {
    Gradients &pending = pendingGradients[{slot.bucket, gradient.getTerm()}];
    if (pending.byOffset.insert_or_assign(slot.offset, gradient.getValue()).second)
      pending.parameters += slot.parameters;
    if (pending.parameters < slot.bucket.getParameters().size())
      return;

    ImplicitLocOpBuilder b(gradient.getLoc(), gradient);
    FlatType type = slot.bucket.getType()
                        .with(graph::elementTypeOf(gradient.getValue()))
                        .replace(Layout::Replicated, Layout::Partial);
    Value packed =
        PackOp::create(b, type, llvm::to_vector(llvm::make_second_range(pending.byOffset)),
                       llvm::to_vector(llvm::make_first_range(pending.byOffset)));
    ContributeOp::create(b, slot.bucket.getName(), packed);
    pendingGradients.erase({slot.bucket, gradient.getTerm()});
  }

  /// Those of one bucket that have appeared so far.
  struct Gradients {
    std::map<int64_t, Value> byOffset;
    size_t parameters = 0;
  };

  const DenseMap<Attribute, Slot> &slots;
  /// By bucket and fetch number.
  DenseMap<std::pair<Operation *, int64_t>, FetchOp> fetches;
  /// By bucket and term.
  DenseMap<std::pair<Operation *, uint64_t>, Gradients> pendingGradients;
};

/// A stack lies where its first matrix does, if the others follow that with no gap.
void addStack(const Weight &stack, DenseMap<Attribute, Slot> &slots) {
  auto slotOf = [&](graph::ParameterOp part) {
    return slots.lookup(FlatSymbolRefAttr::get(part.getSymNameAttr()));
  };

  Slot first = slotOf(stack.first());
  int64_t offset = first.offset;
  for (graph::ParameterOp part : stack.parameters) {
    if (!first.bucket || slotOf(part).bucket != first.bucket || slotOf(part).offset != offset)
      return;
    offset += part.getType().getNumElements();
  }
  slots[FlatSymbolRefAttr::get(stack.name)] = {first.bucket, first.offset, first.scales,
                                               stack.parameters.size()};
}

struct Bucket : zerocc::impl::ZeroBucketBase<Bucket> {
  void runOnOperation() override {
    DenseMap<Attribute, Slot> slots;
    for (auto &[name, states] : collectStates(getOperation()))
      for (auto [parameter, offset] :
           llvm::zip_equal(states.bucket.getParameters(), states.bucket.getOffsets()))
        slots[parameter] = {states.bucket, offset, states.scales};
    for (const Weight &weight : weightsOf(getOperation()))
      if (weight.first().getStacked())
        addStack(weight, slots);

    for (func::FuncOp function : getOperation().getOps<func::FuncOp>())
      if (failed(BucketRewriter(slots).run(function)))
        return signalPassFailure();
  }
};

} // namespace
