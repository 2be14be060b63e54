// `sched-accumulate`: lets library calls and reductions add gradients straight to a float32 total.

#include "dialects/graph/LibraryCall.h"
#include "dialects/sched/Access.h"
#include "passes/Costs.h"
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

/// Whether `op` adds to all of `part` in place, unscaled, and uses the term in no other way.
static bool addsInPlace(Operation *op, Extent part, const Accesses &accesses) {
  auto call = dyn_cast<sched::CallOp>(op);
  Value addend = call ? call.findInput(graph::kAddendInput) : Value();
  if (!addend || !elementTypeIn(addend).isF32() ||
      (call.getOptions() && call.getOptions()->contains("beta")))
    return false;

  auto isPart = [&](Value buffer) {
    Extent extent = accesses.extentOf(buffer);
    return extent.overlaps(part) && extent.begin == part.begin && extent.end == part.end;
  };
  auto touchesPart = [&](Value buffer) { return accesses.extentOf(buffer).overlaps(part); };
  return isPart(addend) && isPart(call.getOutputs().front()) &&
         llvm::count_if(call->getOperands(), touchesPart) == 2;
}

namespace {

/// A call that computes part of a term, and the uses of that part by later calls that add to it.
struct Producer {
  sched::CallOp call;
  SmallVector<OpOperand *> laterUses;
};

} // namespace

/// The calls whose results go to `sum` and nowhere else, by their first element in its term.
static std::map<int64_t, Producer> findProducers(SumOp sum, const Accesses &accesses) {
  SmallVector<OpOperand *> uses;
  collectUses(sum.getPieces(), uses);

  std::map<int64_t, Producer> producers;
  for (OpOperand *use : uses) {
    auto call = dyn_cast<sched::CallOp>(use->getOwner());
    if (!call || !canAccumulate(call, use) || call->getBlock() != sum->getBlock() ||
        !call->isBeforeInBlock(sum))
      continue;

    Extent written = accesses.extentOf(use->get());
    auto others = llvm::filter_to_vector(uses, [&](OpOperand *other) {
      return other != use && other->getOwner() != sum &&
             accesses.extentOf(other->get()).overlaps(written);
    });
    bool isShared = !llvm::all_of(others, [&](OpOperand *other) {
      return addsInPlace(other->getOwner(), written, accesses);
    });

    // The call will change the total earlier than the sum did, which nothing may notice.
    if (!isShared && !isUsedWithin(sum.getOut(), call, sum))
      producers[written.begin / elementBytesOf(sum.getPieces())] = {call, others};
  }
  return producers;
}

/// The total is now written earlier than it was declared.
static void declareEarly(SumOp sum) {
  if (Operation *buffer = sum.getOut().getDefiningOp(); buffer->getBlock() == sum->getBlock())
    buffer->moveBefore(&sum->getBlock()->front());
}

/// If the term comes from a reduce-scatter and goes nowhere else, lets that add it to the total.
static bool accumulateInReduction(SumOp sum) {
  Value term = sum.getPieces();
  auto producers =
      llvm::filter_to_vector(term.getUsers(), [&](Operation *op) { return op != sum; });
  auto reduction = producers.size() == 1 ? dyn_cast<CollectiveOp>(producers.front()) : nullptr;
  if (!reduction || reduction.getKind() != zero::CollectiveKind::ReduceScatter ||
      reduction.getDestination() != term || reduction->getBlock() != sum->getBlock() ||
      isUsedWithin(sum.getOut(), reduction, sum))
    return false;

  declareEarly(sum);
  reduction.getDestinationMutable().assign(sum.getOut());
  if (sum.getAddend())
    reduction.getAddendMutable().assign(sum.getOut());
  sum.erase();
  return true;
}

/// Points the calls that produce parts of the term at the total instead.
static void accumulateInProducers(SumOp sum, const Accesses &accesses) {
  std::map<int64_t, Producer> producers = findProducers(sum, accesses);
  if (producers.empty())
    return;

  declareEarly(sum);
  Value total = sum.getOut();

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

  for (auto &[first, producer] : producers) {
    sched::CallOp call = producer.call;
    sumUpTo(first);
    b.setInsertionPoint(call);

    OpOperand &result = call.getOutputsMutable()[0];
    Value out = viewOf(total, first, cast<MemRefType>(result.get().getType()).getShape());
    result.set(out);
    if (sum.getAddend())
      call.setAddend(out);
    for (OpOperand *use : producer.laterUses)
      use->set(out);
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

    // NCCL's reductions take no addend.
    bool isOnCpu = targetOf(getOperation()) == kernels::Target::Cpu;
    for (SumOp sum : llvm::make_filter_range(sums, addsToFloat32Total))
      if (!isOnCpu || !accumulateInReduction(sum))
        accumulateInProducers(sum, accesses);

    eraseUnusedBuffers(getOperation());
  }
};

} // namespace
