// `zero-partition`: gives each bucket its states, and turns its fetches and contributions into
// collectives.

#include "passes/OptionTable.h"
#include "passes/Passes.h"
#include "passes/Utilities.h"
#include "passes/zero/BucketStates.h"

namespace zerocc {
#define GEN_PASS_DEF_ZEROPARTITION
#include "passes/Passes.h.inc"
} // namespace zerocc

using namespace mlir;
using namespace zerocc;
using namespace zerocc::zero;

static void declareWeights(BucketStates &states, bool frozen) {
  BucketOp bucket = states.bucket;
  OpBuilder builder(bucket->getNextNode());
  FlatType whole = bucket.getFetchedType();
  Type ofFrozen = (bucket.isCast() ? bucket.getType() : whole).getElementType();
  FlatType stored = bucket.getShardType(frozen ? ofFrozen : builder.getF32Type());
  FlatType kept = bucket.getResidency() == Residency::Always
                      ? whole
                      : bucket.getShardType(whole.getElementType());

  states.declare(builder, frozen ? Role::Frozen : Role::Master, frozen ? "frozen" : "master",
                 stored);
  if (kept != stored || (!frozen && bucket.getStatePlace() != bucket.getWeightsPlace()))
    states.declare(builder, Role::Copy, "weights", kept);
}

/// One rank saves the model, since hosts need not share a disk.
static Value fetchAllParts(ImplicitLocOpBuilder &b, BucketStates &states) {
  Value own = states.fetchToSave(b);
  if (!flatTypeOf(own).has(Layout::Distinct))
    return own;
  return AllGatherOp::create(b, flatTypeOf(own).joinDistinct(), own,
                             FlatSymbolRefAttr::get(states.bucket.getSymNameAttr()));
}

namespace {

/// Rewrites the fetches and contributions of one entry point.
class EntryPartitioner {
public:
  EntryPartitioner(StateTable &states, Type accumulationType, bool reproducible)
      : states(states), accumulationType(accumulationType), reproducible(reproducible) {}

  void run(func::FuncOp entry) {
    entry.walk([&](ContributeOp op) { lastContribution[op.getBucket()] = op; });
    rewrite(entry.front());
    ImplicitLocOpBuilder b(entry.getLoc(), entry.front().getTerminator());
    for (auto &[name, bucket] : states)
      if (Value total = totals.lookup(name))
        ApplyOp::create(b, name, total);
  }

private:
  void rewrite(Block &block) {
    for (Operation &op : llvm::make_early_inc_range(block)) {
      if (auto fetch = dyn_cast<FetchOp>(op))
        rewrite(fetch);
      else if (auto contribute = dyn_cast<ContributeOp>(op))
        rewrite(contribute);
      else if (auto await = dyn_cast<AwaitGradientOp>(op))
        rewrite(await);
      else if (auto loop = dyn_cast<scf::ForOp>(op))
        rewrite(loop);
    }
  }

  void rewrite(FetchOp fetch) {
    BucketStates &bucket = states[fetch.getBucket()];
    ImplicitLocOpBuilder b(fetch.getLoc(), fetch);
    if (bucket.bucket.getResidency() != Residency::Step) {
      fetch.replaceAllUsesWith(bucket.fetch(b));
    } else {
      Value &kept = keptForStep[fetch.getBucket()];
      kept = kept ? kept : fetchOnce(b, bucket, fetch->getParentOfType<scf::ForOp>());
      fetch.replaceAllUsesWith(kept);
    }
    fetch.erase();
  }

  /// Gathers before the loop, if there is one. No kernel waits for those gathers in turn, so
  /// without an await the buffers that they pass through would all be alive at once.
  static Value fetchOnce(ImplicitLocOpBuilder &b, BucketStates &bucket, scf::ForOp loop) {
    if (!loop)
      return bucket.fetch(b);

    b.setInsertionPoint(loop);
    Value whole = bucket.fetch(b);
    return AwaitOp::create(b, whole.getType(), whole);
  }

  /// The running totals pass through the loop as its carried values.
  void rewrite(scf::ForOp loop) {
    IRRewriter rewriter(loop);
    SmallVector<Value> before(llvm::make_second_range(totals));
    auto carrying = cast<scf::ForOp>(*loop.replaceWithAdditionalIterOperands(
        rewriter, before, /*replaceInitOperandUsesInLoop=*/false));
    for (auto [total, argument] : llvm::zip_equal(totals, carrying.getRegionIterArgs()))
      total.second = argument;
    rewrite(*carrying.getBody());
    for (auto [total, yielded, result] :
         llvm::zip_equal(totals, *carrying.getYieldedValuesMutable(), carrying.getResults())) {
      yielded.set(total.second);
      total.second = result;
    }
  }

  void rewrite(AwaitGradientOp op) {
    OpBuilder builder(op);
    if (Value total = totals.lookup(op.getBucket()))
      totals[op.getBucket()] = AwaitOp::create(builder, op.getLoc(), total.getType(), total);
    op.erase();
  }

  void rewrite(ContributeOp op) {
    ImplicitLocOpBuilder b(op.getLoc(), op);
    Value &total = totals[op.getBucket()];
    bool isLast = lastContribution.lookup(op.getBucket()) == op;

    Value onHost = states[op.getBucket()].bucket.getHostGradient() ? total : Value();
    if (onHost)
      total = moveTo(b, Place::Device, onHost);
    total =
        reproducible ? addInFixedOrder(b, op, total, isLast) : addInAnyOrder(b, op, total, isLast);

    // Each group of shards has summed its own ranks' terms, and the groups meet once a step.
    if (isLast && !flatTypeOf(total).isReduced())
      total = collective<AllReduceOp>(b, op, total, Layout::Partial, Layout::Replicated);

    if (states[op.getBucket()].bucket.getHostGradient())
      total = moveTo(b, Place::Host, total, onHost);
    op.erase();
  }

  /// The copy takes the place of `earlier` if it can.
  static Value moveTo(ImplicitLocOpBuilder &b, Place place, Value value, Value earlier = {}) {
    FlatType type = flatTypeOf(value).on(place);
    return MoveOp::create(b, type, value, earlier && earlier.getType() == type ? earlier : Value());
  }

  /// Each term goes to its shard's owner, who adds the terms in the order of their micro-batches.
  Value addInFixedOrder(ImplicitLocOpBuilder &b, ContributeOp op, Value total, bool isLast) {
    Value pieces = collective<AllToAllOp>(b, op, op.getGradient(), Layout::Partial, Layout::Pieces);
    total = accumulate(b, pieces, total, b.getF32Type());

    // The sum is sharded over all ranks, but the update may want it over fewer.
    FlatType wanted = states[op.getBucket()].bucket.getShardType(b.getF32Type());
    if (isLast && total.getType() != wanted)
      total = collective<AllGatherOp>(b, op, total, Layout::Sharded, Layout::Replicated);
    if (isLast && total.getType() != wanted)
      total = ShardOp::create(b, wanted, total, op.getBucketAttr());
    return total;
  }

  Value addInAnyOrder(ImplicitLocOpBuilder &b, ContributeOp op, Value total, bool isLast) {
    BucketOp bucket = states[op.getBucket()].bucket;
    Value term = op.getGradient();
    if (isLast && !total)
      return reduce(b, op, bucket, term);
    if (!bucket.getDeferred())
      return accumulate(b, reduce(b, op, bucket, term), total, accumulationType);

    // A deferred gradient adds up on each rank, and travels once, in the type of its terms.
    if (!isLast)
      return accumulate(b, term, total, accumulationType);
    return reduce(b, op, bucket, accumulate(b, term, total, flatTypeOf(term).getElementType()));
  }

  static Value accumulate(ImplicitLocOpBuilder &b, Value term, Value total, Type elementType) {
    FlatType type = flatTypeOf(term).with(elementType).replace(Layout::Pieces, Layout::Sharded);
    return SumOp::create(b, type, term, total);
  }

  template <typename OpTy>
  static Value collective(ImplicitLocOpBuilder &b, ContributeOp op, Value value, Layout from,
                          Layout to) {
    return OpTy::create(b, flatTypeOf(value).replace(from, to), value, op.getBucketAttr());
  }

  static Value reduce(ImplicitLocOpBuilder &b, ContributeOp op, BucketOp bucket, Value partial) {
    if (!bucket.getSharded())
      return collective<AllReduceOp>(b, op, partial, Layout::Partial, Layout::Replicated);
    FlatType shard = bucket.getShardType(flatTypeOf(partial).getElementType());
    return ReduceScatterOp::create(b, shard.replace(Layout::Replicated, Layout::Partial), partial,
                                   op.getBucketAttr());
  }

  StateTable &states;
  Type accumulationType;
  bool reproducible;
  DenseMap<StringRef, Operation *> lastContribution;
  DenseMap<StringRef, Value> keptForStep;
  llvm::MapVector<StringRef, Value> totals;
};

struct Partition : ConfiguredPass<zerocc::impl::ZeroPartitionBase<Partition>> {
  explicit Partition(const StepOptions &options = {})
      : ConfiguredPass(options, {"accumulation-type", "reproducible"}) {}

  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (!requireFunction(module, kStepEntry, "run --graph-build-step first"))
      return signalPassFailure();

    SymbolTable symbols(module);
    StateTable table = collectStates(module);
    for (auto &[name, states] : table)
      declareWeights(states, states.bucket.lookupParameters(symbols).front().getFrozen());
    for (func::FuncOp entry : module.getOps<func::FuncOp>())
      EntryPartitioner(table, floatTypeOf(options.accumulationType, &getContext()),
                       options.addsInFixedOrder())
          .run(entry);

    ImplicitLocOpBuilder b(module.getLoc(), &getContext());
    addEntry(b, module, kInitEntry);
    SmallVector<BucketStates *> cast;
    for (auto &[name, states] : table) {
      if (states.bucket.isCast())
        cast.push_back(&states);
      else if (!states.copies.empty())
        states.refresh(b, states.loadRounded(b));
    }
    castToFp8(b, cast, [&](BucketStates &states) { return states.loadRounded(b); });

    // With an adapter, the model that it adapts is unchanged and is not saved.
    auto isAdapter = [](graph::ParameterOp parameter) { return parameter.getAdapter(); };
    bool adapted = llvm::any_of(module.getOps<graph::ParameterOp>(), isAdapter);
    addEntry(b, module, kExportEntry);
    for (auto &[name, states] : table)
      if (adapted ? llvm::any_of(states.bucket.lookupParameters(symbols), isAdapter)
                  : !states.bucket.getStored() || states.bucket.isCast())
        SaveOp::create(b, name, fetchAllParts(b, states));
  }
};

} // namespace

std::unique_ptr<Pass> zerocc::createZeroPartition(const StepOptions &options) {
  return std::make_unique<Partition>(options);
}
