// `zero-bucket`: turns reads and gradients of parameters into those of their buckets.

#include "passes/Passes.h"

namespace zerocc {
#define GEN_PASS_DEF_ZEROBUCKET
#include "passes/Passes.h.inc"
} // namespace zerocc

using namespace mlir;
using namespace zerocc;
using namespace zerocc::zero;

namespace {

/// A parameter's bucket, and its index among that bucket's parameters.
struct Slot {
  BucketOp bucket;
  size_t index;
};

/// Rewrites one function.
class BucketRewriter {
public:
  explicit BucketRewriter(const DenseMap<Attribute, Slot> &slots) : slots(slots) {}

  LogicalResult run(func::FuncOp function) {
    for (Operation &op : llvm::make_early_inc_range(function.getOps())) {
      if (!isa<graph::ReadOp, graph::GradientOp>(op))
        continue;

      auto read = dyn_cast<graph::ReadOp>(op);
      auto slot = slots.find(read ? read.getParameterAttr()
                                  : cast<graph::GradientOp>(op).getParameterAttr());
      if (slot == slots.end())
        return op.emitOpError("names a parameter that is in no bucket; run --zero-plan first");

      if (read)
        rewrite(read, slot->second);
      else
        rewrite(cast<graph::GradientOp>(op), slot->second);
      op.erase();
    }

    if (!pendingGradients.empty())
      return pendingGradients.begin()->first->emitOpError(
          "gets gradients of only some of its parameters");
    return success();
  }

private:
  /// A read becomes a view. Those to which the planner gave one fetch number share a `zero.fetch`.
  void rewrite(graph::ReadOp read, Slot slot) {
    ImplicitLocOpBuilder b(read.getLoc(), read);
    FetchOp &fetch = fetches[{slot.bucket, kFetchAttr.get(read).value_or(-1)}];
    if (!fetch) {
      fetch = FetchOp::create(b, slot.bucket.getType(), slot.bucket.getName());
      if (std::optional<int64_t> lead = kLeadAttr.get(read))
        kLeadAttr.set(fetch, *lead);
    }

    read.replaceAllUsesWith(
        ViewOp::create(b, read.getType(), fetch, slot.bucket.getOffsets()[slot.index]).getResult());
  }

  /// A bucket's gradients are packed and contributed where the last of them appears.
  void rewrite(graph::GradientOp gradient, Slot slot) {
    SmallVector<Value> &tensors = pendingGradients[slot.bucket];
    tensors.resize(slot.bucket.getParameters().size());
    tensors[slot.index] = gradient.getValue();
    if (llvm::is_contained(tensors, Value()))
      return;

    ImplicitLocOpBuilder b(gradient.getLoc(), gradient);
    FlatType type = slot.bucket.getType()
                        .with(graph::elementTypeOf(gradient.getValue()))
                        .replace(Layout::Replicated, Layout::Partial);
    Value packed = PackOp::create(b, type, tensors, slot.bucket.getOffsets());
    ContributeOp::create(b, slot.bucket.getName(), packed);
    pendingGradients.erase(slot.bucket);
  }

  const DenseMap<Attribute, Slot> &slots;
  /// By bucket and fetch number.
  DenseMap<std::pair<Operation *, int64_t>, FetchOp> fetches;
  /// By bucket, with a null for each gradient that is still to come.
  DenseMap<Operation *, SmallVector<Value>> pendingGradients;
};

struct Bucket : zerocc::impl::ZeroBucketBase<Bucket> {
  void runOnOperation() override {
    DenseMap<Attribute, Slot> slots;
    for (BucketOp bucket : getOperation().getOps<BucketOp>())
      for (auto [index, parameter] : llvm::enumerate(bucket.getParameters()))
        slots[parameter] = {bucket, index};

    for (func::FuncOp function : getOperation().getOps<func::FuncOp>())
      if (failed(BucketRewriter(slots).run(function)))
        return signalPassFailure();
  }
};

} // namespace
