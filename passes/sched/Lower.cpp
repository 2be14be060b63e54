#include "dialects/sched/Access.h"
#include "kernels/Layout.h"
#include "passes/Passes.h"
#include "passes/Utilities.h"
#include "passes/sched/Lowering.h"

namespace zerocc {
#define GEN_PASS_DEF_SCHEDLOWER
#include "passes/Passes.h.inc"
} // namespace zerocc

using namespace mlir;
using namespace zerocc;
using namespace zerocc::sched;

EntryLowering::EntryLowering(func::FuncOp entry, Block &target, Globals &globals, int64_t worldSize)
    : b(ImplicitLocOpBuilder::atBlockEnd(entry.getLoc(), &target)), globals(globals),
      storage(entry, target, b, globals), worldSize(worldSize),
      accumulation(accumulationOf(entry)) {
  if (graph::kAccumulationAttr.isOn(entry))
    beginStep();
  if (entry.getName() == zero::kInitEntry)
    for (GlobalOp global : entry->getParentOfType<ModuleOp>().getOps<GlobalOp>())
      if (global.getDerived() && global.getContents() == Contents::Moments)
        ClearOp::create(b, storage.get(global));
}

LogicalResult EntryLowering::lower(Block &block) {
  for (Operation &op : block.without_terminator()) {
    b.setLoc(op.getLoc());
    if (Value same = aliasedOperand(&op)) {
      Value result = op.getResult(0);
      storage.bind(result, storage.view(storage.of(same), 0, bufferTypeOf(result.getType())));
    } else if (!partOffsets(&op).empty()) {
      lowerParts(&op);
    } else if (auto loop = dyn_cast<scf::ForOp>(op)) {
      if (failed(lowerLoop(loop)))
        return failure();
    } else if (failed(lowerGraphOp(&op)) && failed(lowerZeroOp(&op))) {
      return op.emitOpError("cannot be scheduled: no pass has turned it into a kernel or a call");
    }

    if (Attribute lag = op.getDiscardableAttr(zero::kLagAttr)) {
      auto emitted = llvm::reverse(*b.getInsertionBlock());
      if (auto last = llvm::find_if(emitted, [](Operation &each) { return isCommand(&each); });
          last != emitted.end())
        last->setDiscardableAttr(zero::kLagAttr, lag);
    }
  }
  return success();
}

LogicalResult EntryLowering::lowerLoop(scf::ForOp loop) {
  std::optional<APInt> trips = loop.getStaticTripCount();
  if (!trips || trips->isZero())
    return loop.emitOpError("needs a constant, positive number of trips");
  for (auto [initial, argument, result] :
       llvm::zip_equal(loop.getInitArgs(), loop.getRegionIterArgs(), loop.getResults())) {
    storage.bind(argument, storage.of(initial));
    storage.bind(result, storage.of(initial));
  }
  auto repeated = LoopOp::create(b, trips->getZExtValue());
  OpBuilder::InsertionGuard guard(b);
  b.createBlock(&repeated.getRegion());
  if (failed(lower(*loop.getBody())))
    return failure();
  for (auto [yielded, result] : llvm::zip_equal(loop.getYieldedValues(), loop.getResults()))
    storage.copyUnlessInPlace(storage.of(yielded), storage.of(result));
  return success();
}

void EntryLowering::lowerParts(Operation *op) {
  Value whole = storage.output(op->getResult(0));
  int64_t end = 0;
  auto clearUpTo = [&](int64_t offset) {
    if (offset > end)
      ClearOp::create(b, storage.bytes(whole, end, offset - end));
  };
  for (auto [offset, part] : llvm::zip_equal(partOffsets(op), op->getOperands())) {
    clearUpTo(offset);
    storage.copyUnlessInPlace(storage.of(part),
                              storage.view(whole, offset, bufferTypeOf(part.getType())));
    end = offset + bytesOf(part);
  }
  clearUpTo(bytesOf(whole));
}

void EntryLowering::beginStep() {
  int64_t words = kernels::statisticsWords(worldSize, accumulation);
  seed = storage.allocate(MemRefType::get({1}, b.getF32Type()), Contents::Other);
  statistics = storage.allocate(MemRefType::get({words}, b.getI64Type()), Contents::Other);
  BeginStepOp::create(b, record(kStepState), expectedCount(), seed, statistics);
}

Value EntryLowering::record(StringRef name) {
  return storage.get(
      globals.declare(name, MemRefType::get({kernels::kRecordBytes}, b.getI8Type())));
}

Value EntryLowering::expectedCount() {
  return storage.get(globals.declare(kExpectedCount, MemRefType::get({1}, b.getF32Type())));
}

SmallVector<Value> EntryLowering::inputs(ValueRange values) {
  return llvm::map_to_vector(values, [&](Value value) { return storage.of(value); });
}

SmallVector<Value> EntryLowering::outputs(ValueRange results) {
  return llvm::map_to_vector(results, [&](Value result) { return storage.output(result); });
}

static void lowerState(zero::StateOp state) {
  zero::FlatType type = state.getType();
  zero::Role role = state.getRole();
  Contents contents = role == zero::Role::Moment || role == zero::Role::Feedback ? Contents::Moments
                      : role == zero::Role::Master ? Contents::Masters
                                                   : Contents::Weights;
  OpBuilder builder(state);
  GlobalOp::create(builder, state.getLoc(), state.getName(), contents, bufferTypeOf(type), {},
                   role == zero::Role::Copy || role == zero::Role::Feedback,
                   type.getPlace() == zero::Place::Host, IntegerAttr(),
                   type.getPlace() == zero::Place::Disk)
      ->setDiscardableAttr(kBucketAttr, state.getBucketAttr());
  state.erase();
}

namespace {

struct Lower : zerocc::impl::SchedLowerBase<Lower> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    zero::MeshOp mesh = zero::requireMesh(module);
    if (!mesh)
      return signalPassFailure();
    for (zero::StateOp state : llvm::make_early_inc_range(module.getOps<zero::StateOp>()))
      lowerState(state);

    Globals globals(module);
    for (func::FuncOp entry : module.getOps<func::FuncOp>()) {
      if (entry.getNumArguments() + entry.getNumResults() > 0) {
        emitError(entry.getLoc()) << "@" << entry.getName() << " is no entry point; a model must "
                                  << "be the one function @model";
        return signalPassFailure();
      }
      OwningOpRef<func::FuncOp> lowered = entry.cloneWithoutRegions();
      Block &target = *lowered->addEntryBlock();
      if (failed(EntryLowering(entry, target, globals, llvm::product_of(mesh.getSizes()))
                     .lower(entry.front())))
        return signalPassFailure();
      entry.front().getTerminator()->moveBefore(&target, target.end());
      entry.getBody().takeBody(lowered->getBody());
      entry.walk([](Block *block) { eraseDeadOps(*block); });
    }
  }
};

} // namespace
