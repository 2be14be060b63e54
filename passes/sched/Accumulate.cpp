// `sched-accumulate`: lets library calls add their gradients straight to a float32 total.

#include "dialects/graph/LibraryCall.h"
#include "dialects/sched/Access.h"
#include "passes/Passes.h"

#include <map>

namespace zerocc {
#define GEN_PASS_DEF_SCHEDACCUMULATE
#include "passes/Passes.h.inc"
} // namespace zerocc

using namespace mlir;
using namespace zerocc;
using namespace zerocc::sched;

static Type elementTypeIn(Value buffer) {
  return cast<MemRefType>(buffer.getType()).getElementType();
}

static int64_t elementBytesOf(Value buffer) {
  return elementTypeIn(buffer).getIntOrFloatBitWidth() / 8;
}

/// Every use of a buffer by a command, directly or through views.
static void collectUses(Value buffer, SmallVectorImpl<OpOperand *> &uses) {
  for (OpOperand &use : buffer.getUses()) {
    if (auto view = dyn_cast<ViewOp>(use.getOwner()))
      collectUses(view, uses);
    else
      uses.push_back(&use);
  }
}

/// Whether `sum` adds one whole buffer to a float32 total in place, or starts that total. A float16
/// gradient is left to overflow, so that every layout skips the same steps.
static bool addsToFloat32Total(SumOp sum) {
  Value term = sum.getPieces(), total = sum.getOut();
  bool areWholeBuffers = term.getDefiningOp<AllocOp>() && total.getDefiningOp<AllocOp>();
  if (!areWholeBuffers || !elementTypeIn(total).isF32())
    return false;

  bool hasWideRange = elementTypeIn(term).isBF16() || elementTypeIn(term).isF32();
  bool isInPlace = !sum.getAddend() || sum.getAddend() == total;
  return hasWideRange && isInPlace && elementsOf(term) == elementsOf(total);
}

/// Whether a command in [first, end) uses `buffer`.
static bool isUsedWithin(Value buffer, Operation *first, Operation *end) {
  SmallVector<OpOperand *> uses;
  collectUses(buffer, uses);
  return llvm::any_of(uses, [&](OpOperand *use) {
    Operation *user = end->getBlock()->findAncestorOpInBlock(*use->getOwner());
    return user && !user->isBeforeInBlock(first) && user->isBeforeInBlock(end);
  });
}

/// Whether `use` is the result of a call that could add to a float32 total instead.
static bool canAccumulate(sched::CallOp call, OpOperand *use) {
  return call.getDefinition().signature.accumulates && !call.findInput(graph::kAddendInput) &&
         use == &call.getOutputsMutable()[0];
}

/// The calls whose results go to `sum` and nowhere else, by their first element in its term.
static std::map<int64_t, sched::CallOp> findProducers(SumOp sum, const Accesses &accesses) {
  SmallVector<OpOperand *> uses;
  collectUses(sum.getPieces(), uses);

  std::map<int64_t, sched::CallOp> producers;
  for (OpOperand *use : uses) {
    auto call = dyn_cast<sched::CallOp>(use->getOwner());
    if (!call || !canAccumulate(call, use) || call->getBlock() != sum->getBlock() ||
        !call->isBeforeInBlock(sum))
      continue;

    Extent written = accesses.extentOf(use->get());
    bool isShared = llvm::any_of(uses, [&](OpOperand *other) {
      return other != use && other->getOwner() != sum &&
             accesses.extentOf(other->get()).overlaps(written);
    });

    // The call will change the total earlier than the sum did, which nothing may notice.
    if (!isShared && !isUsedWithin(sum.getOut(), call, sum))
      producers[written.begin / elementBytesOf(sum.getPieces())] = call;
  }
  return producers;
}

/// Points the calls that produce parts of the term at the total instead.
static void accumulateInProducers(SumOp sum, const Accesses &accesses) {
  std::map<int64_t, sched::CallOp> producers = findProducers(sum, accesses);
  if (producers.empty())
    return;

  // The total is now written earlier than it was declared.
  Value total = sum.getOut();
  if (Operation *buffer = total.getDefiningOp(); buffer->getBlock() == sum->getBlock())
    buffer->moveBefore(&sum->getBlock()->front());

  ImplicitLocOpBuilder b(sum.getLoc(), sum);
  auto viewOf = [&](Value buffer, int64_t first, ArrayRef<int64_t> shape) -> Value {
    return ViewOp::create(b, MemRefType::get(shape, elementTypeIn(buffer)), buffer,
                          first * elementBytesOf(buffer));
  };

  // What lies between the producers is still added by sums.
  int64_t summedUpTo = 0;
  auto sumUpTo = [&](int64_t end) {
    if (end == summedUpTo)
      return;
    b.setInsertionPoint(sum);
    Value out = viewOf(total, summedUpTo, end - summedUpTo);
    SumOp::create(b, viewOf(sum.getPieces(), summedUpTo, end - summedUpTo), out,
                  sum.getAddend() ? out : Value());
  };

  for (auto [first, call] : producers) {
    sumUpTo(first);
    b.setInsertionPoint(call);

    OpOperand &result = call.getOutputsMutable()[0];
    Value out = viewOf(total, first, cast<MemRefType>(result.get().getType()).getShape());
    result.set(out);
    if (sum.getAddend())
      call.setAddend(out);
    summedUpTo = first + elementsOf(out);
  }

  sumUpTo(elementsOf(total));
  sum.erase();
}

/// Goes backwards, so that a view goes before the buffer that it is a view of.
static void eraseUnusedBuffers(Operation *root) {
  root->walk([](Block *block) {
    for (Operation &op : llvm::make_early_inc_range(llvm::reverse(*block)))
      if (isa<AllocOp, ViewOp>(op) && op.use_empty())
        op.erase();
  });
}

namespace {

struct Accumulate : zerocc::impl::SchedAccumulateBase<Accumulate> {
  void runOnOperation() override {
    Accesses accesses(getOperation());
    SmallVector<SumOp> sums;
    getOperation().walk([&](SumOp sum) { sums.push_back(sum); });
    for (SumOp sum : llvm::make_filter_range(sums, addsToFloat32Total))
      accumulateInProducers(sum, accesses);

    eraseUnusedBuffers(getOperation());
  }
};

} // namespace
