// `sched-lower`: turns values into buffers and ops into commands.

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

EntryLowering::EntryLowering(func::FuncOp entry, Block &target, Globals &globals,
                             zero::AxesAttr mesh)
    : b(ImplicitLocOpBuilder::atBlockEnd(entry.getLoc(), &target)), globals(globals), mesh(mesh),
      storage(entry, mesh, target, b, globals), worldSize(mesh.getRanks()),
      accumulation(accumulationOf(entry)) {
  if (graph::kAccumulationAttr.isOn(entry))
    beginStep(statisticsWordsOf(entry, worldSize));

  // Error feedback starts at zero, and no file holds it.
  if (entry.getName() == zero::kInitEntry)
    for (GlobalOp global : entry->getParentOfType<ModuleOp>().getOps<GlobalOp>())
      if (global.getDerived() && global.getContents() == Contents::Moments)
        ClearOp::create(b, storage.get(global));
}

LogicalResult EntryLowering::lower(Block &block) {
  for (Operation &op : block.without_terminator()) {
    b.setLoc(op.getLoc());
    if (auto await = dyn_cast<zero::AwaitOp>(op))
      AwaitOp::create(b, storage.of(await.getValue()));

    if (auto communicate = dyn_cast<zero::CommunicateOp>(op);
        communicate && std::cmp_not_equal(communicate.getRanks(), communicate.getGroup(mesh).size))
      return op.emitOpError("needs a mesh whose axis has as many ranks");

    if (Value same = aliasedOperand(&op, mesh)) {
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
  }
  return success();
}

LogicalResult EntryLowering::lowerLoop(scf::ForOp loop) {
  std::optional<APInt> trips = loop.getStaticTripCount();
  if (!trips || trips->isZero())
    return loop.emitOpError("needs a constant, positive number of trips");

  // A carried value has one buffer before, in and after the loop.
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

/// Most parts have been written in place, which leaves only the gaps between them to clear.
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

void EntryLowering::beginStep(int64_t words) {
  seed = storage.allocate(MemRefType::get({1}, b.getF32Type()), Contents::Other);
  statistics = storage.allocate(MemRefType::get({words}, b.getI64Type()), Contents::Other);
  BeginStepOp::create(b, record(kStepState), expectedCount(), seed, statistics);
}

void EntryLowering::keepScores(Value allStatistics) {
  if (scoreWords == 0)
    return;

  auto type = MemRefType::get({scoreWords}, b.getI64Type());
  Value scores = storage.view(allStatistics, bytesOf(allStatistics) - bytesOf(type), type);
  CopyOp::create(b, scores, storage.get(globals.declare(kScores, type)), /*advances=*/false);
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

static Contents contentsOf(zero::Role role) {
  if (role == zero::Role::Master)
    return Contents::Masters;
  if (role == zero::Role::Scales)
    return Contents::Other;
  bool isOptimizerState = role == zero::Role::Moment || role == zero::Role::Feedback;
  return isOptimizerState ? Contents::Moments : Contents::Weights;
}

static void lowerState(zero::StateOp state, zero::BucketOp bucket) {
  zero::Role role = state.getRole();
  zero::Place place = state.getType().getPlace();
  bool isDerived = role == zero::Role::Copy || role == zero::Role::Feedback ||
                   (role == zero::Role::Scales && bucket.isCast());

  OpBuilder builder(state);
  auto global = GlobalOp::create(builder, state.getLoc(), state.getName(), contentsOf(role),
                                 bufferTypeOf(state.getType()), /*data=*/{}, isDerived,
                                 /*host=*/place == zero::Place::Host, /*offset=*/IntegerAttr(),
                                 /*disk=*/place == zero::Place::Disk);
  kBucketAttr.set(global, state.getBucketAttr());
  state.erase();
}

namespace {

struct Lower : zerocc::impl::SchedLowerBase<Lower> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    zero::MeshOp mesh = zero::requireMesh(module);
    if (!mesh)
      return signalPassFailure();

    SymbolTable symbols(module);
    for (zero::StateOp state : llvm::make_early_inc_range(module.getOps<zero::StateOp>()))
      lowerState(state, symbols.lookup<zero::BucketOp>(state.getBucket()));

    Globals globals(module);
    for (func::FuncOp entry : module.getOps<func::FuncOp>()) {
      if (entry.getNumArguments() + entry.getNumResults() > 0) {
        emitError(entry.getLoc()) << "@" << entry.getName() << " is no entry point; a model must "
                                  << "be the one function @model";
        return signalPassFailure();
      }

      // Built aside, since lowering reads the old body to the end.
      OwningOpRef<func::FuncOp> lowered = entry.cloneWithoutRegions();
      Block &target = *lowered->addEntryBlock();
      if (failed(EntryLowering(entry, target, globals, mesh.getAxes()).lower(entry.front())))
        return signalPassFailure();

      entry.front().getTerminator()->moveBefore(&target, target.end());
      entry.getBody().takeBody(lowered->getBody());
      entry.walk([](Block *block) { eraseDeadOps(*block); });
    }
  }
};

} // namespace
