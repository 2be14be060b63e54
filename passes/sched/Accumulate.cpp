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

static int64_t widthOf(Value buffer) { return elementTypeIn(buffer).getIntOrFloatBitWidth() / 8; }

/// Every use of a buffer by a command, directly or through views.
static void collectUses(Value buffer, SmallVectorImpl<OpOperand *> &uses) {
  for (OpOperand &use : buffer.getUses()) {
    if (auto view = dyn_cast<ViewOp>(use.getOwner()))
      collectUses(view, uses);
    else
      uses.push_back(&use);
  }
}

/// A float16 gradient is left to overflow, so that every layout skips the same steps.
static bool addsToFloat32Total(SumOp sum) {
  Value term = sum.getPieces(), total = sum.getOut();
  return term.getDefiningOp<AllocOp>() && total.getDefiningOp<AllocOp>() &&
         (elementTypeIn(term).isBF16() || elementTypeIn(term).isF32()) &&
         elementTypeIn(total).isF32() && elementsOf(term) == elementsOf(total) &&
         (!sum.getAddend() || sum.getAddend() == total);
}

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
static std::map<int64_t, sched::CallOp> findProducts(SumOp sum, const Accesses &accesses) {
  SmallVector<OpOperand *> uses;
  collectUses(sum.getPieces(), uses);
  std::map<int64_t, sched::CallOp> products;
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
    if (!isShared && !isUsedWithin(sum.getOut(), call, sum))
      products[written.begin / widthOf(sum.getPieces())] = call;
  }
  return products;
}

static void accumulateInProducts(SumOp sum, const Accesses &accesses) {
  std::map<int64_t, sched::CallOp> products = findProducts(sum, accesses);
  if (products.empty())
    return;

  // The total is now written earlier than it was declared.
  Value total = sum.getOut();
  if (Operation *buffer = total.getDefiningOp(); buffer->getBlock() == sum->getBlock())
    buffer->moveBefore(&sum->getBlock()->front());

  ImplicitLocOpBuilder b(sum.getLoc(), sum);
  auto part = [&](Value buffer, int64_t first, ArrayRef<int64_t> shape) -> Value {
    return ViewOp::create(b, MemRefType::get(shape, elementTypeIn(buffer)), buffer,
                          first * widthOf(buffer));
  };

  // What lies between the products is still added by sums.
  int64_t done = 0;
  auto sumUpTo = [&](int64_t end) {
    if (end == done)
      return;
    b.setInsertionPoint(sum);
    Value out = part(total, done, end - done);
    SumOp::create(b, part(sum.getPieces(), done, end - done), out, sum.getAddend() ? out : Value());
  };

  for (auto [first, call] : products) {
    sumUpTo(first);
    b.setInsertionPoint(call);
    OpOperand &result = call.getOutputsMutable()[0];
    Value out = part(total, first, cast<MemRefType>(result.get().getType()).getShape());
    result.set(out);
    if (sum.getAddend())
      call.setAddend(out);
    done = first + elementsOf(out);
  }
  sumUpTo(elementsOf(total));
  sum.erase();
}

namespace {

struct Accumulate : zerocc::impl::SchedAccumulateBase<Accumulate> {
  void runOnOperation() override {
    Accesses accesses(getOperation());
    SmallVector<SumOp> sums;
    getOperation().walk([&](SumOp sum) { sums.push_back(sum); });
    for (SumOp sum : llvm::make_filter_range(sums, addsToFloat32Total))
      accumulateInProducts(sum, accesses);

    getOperation().walk([](Block *block) {
      for (Operation &op : llvm::make_early_inc_range(llvm::reverse(*block)))
        if (isa<AllocOp, ViewOp>(op) && op.use_empty())
          op.erase();
    });
  }
};

} // namespace
