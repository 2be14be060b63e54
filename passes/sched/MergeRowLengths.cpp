// `sched-graft`: merges the entry points of shorter rows into the schedule of the longest.
//
// Only one entry point runs at a time, so all can share one arena: the globals of the longest, and
// after them each one's own temporaries.

#include "passes/sched/MergeRowLengths.h"

#include "dialects/sched/Access.h"
#include "passes/Passes.h"

namespace zerocc {
#define GEN_PASS_DEF_SCHEDGRAFT
#include "passes/Passes.h.inc"
} // namespace zerocc

using namespace mlir;
using namespace zerocc;
using namespace zerocc::sched;

/// Where the temporaries start.
static int64_t globalBytes(ModuleOp module, zero::Place place) {
  int64_t bytes = 0;
  for (GlobalOp global : module.getOps<GlobalOp>())
    if (BufferInfo info(global); info.place == place)
      bytes += info.alignedBytes();
  return bytes;
}

int64_t zerocc::arenaBeside(ModuleOp shorter, ModuleOp longest, zero::Place place) {
  int64_t temporaries = kMemoryAttr.get(shorter).getArenaBytes(place) - globalBytes(shorter, place);
  return globalBytes(longest, place) + temporaries;
}

static bool holdSameTensors(zero::BucketOp first, zero::BucketOp second) {
  return first.getParameters() == second.getParameters() &&
         first.getOffsets() == second.getOffsets();
}

/// Constants are numbered as they are met, so only their data tells them apart.
static Attribute identityOf(GlobalOp global) {
  return global.getData() ? Attribute(*global.getData()) : Attribute(global.getSymNameAttr());
}

/// A shorter batch fills the start of an input. Any other global must be the very same.
static bool canStandFor(GlobalOp shared, GlobalOp own) {
  if (BufferInfo(shared).place != BufferInfo(own).place)
    return false;
  if (own.getName().starts_with(kInputPrefix))
    return bytesOf(own.getType()) <= bytesOf(shared.getType());
  return own.getType() == shared.getType();
}

namespace {

class RowLengthMerger {
public:
  RowLengthMerger(ModuleOp shorter, ModuleOp longest, int64_t rowLength)
      : shorter(shorter), longest(longest), symbols(longest), rowLength(rowLength) {}

  /// Leaves `longest` as it was if it fails.
  LogicalResult run() {
    if (failed(matchGlobals()))
      return failure();

    moveNewKernels();
    for (StringRef name : {zero::kStepEntry, zero::kEvalEntry})
      if (auto entry = shorter.lookupSymbol<func::FuncOp>(name))
        moveEntry(entry);
    growArenas();
    return success();
  }

private:
  LogicalResult matchGlobals() {
    if (!llvm::equal(shorter.getOps<zero::BucketOp>(), longest.getOps<zero::BucketOp>(),
                     holdSameTensors))
      return emitError(shorter.getLoc(), "the shorter rows have other buckets than the longest");

    DenseMap<Attribute, GlobalOp> byIdentity;
    for (GlobalOp global : longest.getOps<GlobalOp>())
      byIdentity[identityOf(global)] = global;

    for (GlobalOp own : shorter.getOps<GlobalOp>()) {
      GlobalOp shared = byIdentity.lookup(identityOf(own));
      if (!shared || !canStandFor(shared, own))
        return emitError(own.getLoc()) << "the longest rows keep no such @" << own.getName();
      globals[own.getName()] = shared;
    }

    // A copy of the weights that only the longest rows keep would miss the shorter rows' updates.
    for (GlobalOp global : longest.getOps<GlobalOp>())
      if (global.getDerived() && !globals.contains(global.getName()))
        return emitError(global.getLoc())
               << "a step of the shorter rows would leave @" << global.getName() << " stale";
    return success();
  }

  /// Kernels that do not see the rows, such as those on weights, are compiled once.
  void moveNewKernels() {
    auto known = llvm::to_vector(longest.getOps<graph::KernelOp>());
    for (graph::KernelOp kernel : llvm::make_early_inc_range(shorter.getOps<graph::KernelOp>())) {
      auto *same = llvm::find_if(known, [&](graph::KernelOp other) {
        return OperationEquivalence::isRegionEquivalentTo(&other.getRegion(), &kernel.getRegion(),
                                                          OperationEquivalence::IgnoreLocations);
      });

      kernels[kernel.getName()] = same == known.end() ? kernel : *same;
      if (same == known.end())
        moveWithSuffix(kernel, '_');
    }
  }

  void moveEntry(func::FuncOp entry) {
    // Its temporaries followed its own globals, and must now follow those of the longest.
    DenseMap<zero::Place, int64_t> shifts;
    for (zero::Place place : {zero::Place::Device, zero::Place::Host})
      shifts[place] = globalBytes(longest, place) - globalBytes(shorter, place);

    entry.walk([&](Operation *op) {
      if (auto launch = dyn_cast<LaunchOp>(op))
        launch.setKernel(kernels.lookup(launch.getKernel()).getName());
      else if (auto alloc = dyn_cast<AllocOp>(op); alloc && alloc.getOffset())
        alloc.setOffset(*alloc.getOffset() + shifts[BufferInfo(alloc).place]);
      else if (auto get = dyn_cast<GetOp>(op))
        useSharedGlobal(get);
    });

    kRowLengthAttr.set(entry, rowLength);
    moveWithSuffix(entry, '.');
  }

  void useSharedGlobal(GetOp get) {
    GlobalOp shared = globals.lookup(get.getGlobal());
    ImplicitLocOpBuilder b(get.getLoc(), get);
    Value buffer = GetOp::create(b, shared.getType(), shared.getName());
    if (buffer.getType() != get.getType())
      buffer = ViewOp::create(b, get.getType(), buffer, uint64_t{0});

    get.getResult().replaceAllUsesWith(buffer);
    get.erase();
  }

  void moveWithSuffix(Operation *symbol, char separator) {
    StringRef name = SymbolTable::getSymbolName(symbol).getValue();
    SymbolTable::setSymbolName(symbol, (name + Twine(separator) + Twine(rowLength)).str());
    symbol->remove();
    symbols.insert(symbol);
  }

  void growArenas() {
    MemoryAttr memory = kMemoryAttr.get(longest);
    auto grown = [&](zero::Place place) {
      return std::max(memory.getArenaBytes(place), arenaBeside(shorter, longest, place));
    };
    kMemoryAttr.set(longest, MemoryAttr::get(longest.getContext(), grown(zero::Place::Device),
                                             grown(zero::Place::Host), memory.getDisk(),
                                             memory.getLive(), memory.getPeak()));
  }

  ModuleOp shorter, longest;
  SymbolTable symbols;
  int64_t rowLength;

  // By their names in `shorter`.
  llvm::StringMap<GlobalOp> globals;
  llvm::StringMap<graph::KernelOp> kernels;
};

LogicalResult merge(ModuleOp shorter, ModuleOp longest) {
  std::optional<int64_t> rowLength = kRowLengthAttr.get(shorter);
  if (!rowLength || !kMemoryAttr.isOn(shorter) || !kMemoryAttr.isOn(longest))
    return emitError(shorter.getLoc())
           << "a nested module needs '" << kRowLengthAttr.name << "', and both --sched-place";
  return RowLengthMerger(shorter, longest, *rowLength).run();
}

struct MergeRowLengths : zerocc::impl::SchedGraftBase<MergeRowLengths> {
  void runOnOperation() override {
    for (ModuleOp shorter : llvm::to_vector(getOperation().getOps<ModuleOp>())) {
      if (failed(merge(shorter, getOperation())))
        signalPassFailure();
      shorter.erase();
    }
  }
};

} // namespace
