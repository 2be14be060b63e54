// `zero-fuse-update`: builds the path from reduced gradients to new weights.

#include "kernels/Layout.h"
#include "passes/OptionTable.h"
#include "passes/Passes.h"
#include "passes/Utilities.h"
#include "passes/zero/BucketStates.h"
#include "passes/zero/MuonRounds.h"

namespace zerocc {
#define GEN_PASS_DEF_ZEROFUSEUPDATE
#include "passes/Passes.h.inc"
} // namespace zerocc

using namespace mlir;
using namespace zerocc;
using namespace zerocc::zero;

/// Sums every rank's statistics of the loss and the gradients, so that all ranks decide alike
/// whether to skip the step and how to clip it. Without gradients, it only reports the loss.
static Value decide(ImplicitLocOpBuilder &b, func::FuncOp entry, MeshOp mesh,
                    ValueRange gradients) {
  int64_t words = statisticsWordsOf(entry, mesh.getAxes().getRanks());
  auto partial = FlatType::get(words, b.getI64Type(), mesh.getAxes(), Layout::Partial);

  Value own = StatisticsOp::create(b, partial, gradients);
  Value all = AllReduceOp::create(b, partial.replace(Layout::Partial, Layout::Replicated), own,
                                  FlatSymbolRefAttr());
  return DecideOp::create(b, b.getType<DecisionType>(), all, /*report_only=*/gradients.empty());
}

namespace {

/// Builds the updates of buckets under one step's decision.
class Updater {
public:
  Updater(ImplicitLocOpBuilder &b, SymbolTable &symbols, Value decision, bool decayAll)
      : b(b), symbols(symbols), decision(decision), decayAll(decayAll) {}

  /// Updates the master and the algorithm's moments, and derives the copies again.
  void updateWeights(BucketStates &states, Algorithm algorithm, Value gradient) {
    SmallVector<StateOp> state{states.storage};
    llvm::append_range(state, declareMoments(states, algorithm));

    bool needsRounding = !states.bucket.getType().getElementType().isF32();
    UpdateOp update = buildUpdate(states, algorithm, gradient, state, needsRounding);
    update.setUndecayed(rangesOf(states.bucket, [&](graph::ParameterOp parameter) {
      return !decayAll && parameter.getUndecayed();
    }));
    update.setBoosted(rangesOf(
        states.bucket, [](graph::ParameterOp parameter) { return parameter.getBoosted(); }));

    Value rounded = needsRounding ? update.getResults().back() : update.getResult(0);
    if (states.bucket.isCast())
      awaitingCast[&states] = rounded;
    else
      states.refresh(b, rounded);
  }

  /// An FP8 tensor's scale depends on all its shards, so its copies wait for the last update.
  void finish() {
    castToFp8(b, llvm::to_vector(awaitingCast.keys()),
              [&](BucketStates &states) { return awaitingCast[&states]; });
  }

  /// Advances Muon's momentum and returns its direction.
  Value advanceMomentum(BucketStates &states, Value gradient) {
    Algorithm algorithm = Algorithm::MuonMomentum;
    UpdateOp update = buildUpdate(states, algorithm, gradient, declareMoments(states, algorithm),
                                  /*withRoundedCopy=*/true);
    return update.getResults().back();
  }

private:
  SmallVector<StateOp> declareMoments(BucketStates &states, Algorithm algorithm) {
    OpBuilder builder(states.storage->getNextNode());
    std::optional<BlocksType> blocks = states.bucket.getQuantizedMoments();

    return llvm::map_to_vector(llvm::seq(momentCount(algorithm)), [&](int64_t i) {
      // A mean of squares needs no sign.
      if (i > 0 && blocks && blocks->getCodebook() == Codebook::Signed)
        blocks = BlocksType::getMoment(b.getContext(), Codebook::Unsigned);

      FlatType type = blocks ? states.storage.getType().with(*blocks) : states.storage.getType();
      return states.declare(builder, Role::Moment, "moment" + std::to_string(i + 1), type);
    });
  }

  /// Loads the state, updates it and stores it. A rounded copy is one more result, in the training
  /// type.
  UpdateOp buildUpdate(BucketStates &states, Algorithm algorithm, Value gradient,
                       ArrayRef<StateOp> state, bool withRoundedCopy) {
    auto old = llvm::map_to_vector(state, [&](StateOp each) { return loadState(b, each); });
    SmallVector<Type> types(ValueRange(old).getTypes());
    if (withRoundedCopy)
      types.push_back(states.bucket.getShardType(states.bucket.getType().getElementType()));

    auto update = UpdateOp::create(b, types, algorithm, gradient, old, decision);
    for (size_t i = 0; i < state.size(); ++i)
      StoreOp::create(b, StateOp(state[i]).getName(), update.getResult(i));
    return update;
  }

  /// The elements of the chosen parameters, as the begin and end of each range in turn.
  SmallVector<int64_t> rangesOf(BucketOp bucket, function_ref<bool(graph::ParameterOp)> isChosen) {
    SmallVector<int64_t> ranges;
    for (auto [parameter, begin] :
         llvm::zip_equal(bucket.lookupParameters(symbols), bucket.getOffsets())) {
      if (!isChosen(parameter))
        continue;

      // A parameter that starts where the last range ends extends it.
      if (!ranges.empty() && ranges.back() == begin)
        ranges.pop_back();
      else
        ranges.push_back(begin);
      ranges.push_back(
          llvm::alignTo(begin + parameter.getType().getNumElements(), kernels::kBlockElements));
    }
    return ranges;
  }

  ImplicitLocOpBuilder &b;
  SymbolTable &symbols;
  Value decision;
  bool decayAll;
  llvm::MapVector<BucketStates *, Value> awaitingCast;
};

struct FuseUpdate : ConfiguredPass<zerocc::impl::ZeroFuseUpdateBase<FuseUpdate>> {
  explicit FuseUpdate(const StepOptions &options = {})
      : ConfiguredPass(options, {"algorithm", "decay-all", "reproducible"}) {}

  void runOnOperation() override {
    ModuleOp module = getOperation();
    MeshOp mesh = requireMesh(module);
    func::FuncOp step = requireFunction(module, kStepEntry, "run --graph-build-step first");
    if (!mesh || !step)
      return signalPassFailure();

    // Evaluation has no gradients, but must still report its loss.
    if (auto eval = module.lookupSymbol<func::FuncOp>(kEvalEntry)) {
      ImplicitLocOpBuilder b(eval.getLoc(), eval.front().getTerminator());
      decide(b, eval, mesh, /*gradients=*/{});
    }

    if (failed(replaceApplies(module, step, mesh)))
      signalPassFailure();
  }

  /// Replaces each `zero.apply` with the update of its bucket, at the end of the step.
  LogicalResult replaceApplies(ModuleOp module, func::FuncOp step, MeshOp mesh) {
    SymbolTable symbols(module);
    StateTable table = collectStates(module);

    SmallVector<ApplyOp> applies(step.getOps<ApplyOp>());
    auto gradients =
        llvm::map_to_vector(applies, [](ApplyOp op) -> Value { return op.getGradient(); });
    ImplicitLocOpBuilder b(step.getLoc(), step.front().getTerminator());
    Updater updater(b, symbols, decide(b, step, mesh, gradients), options.decayAll);

    SmallVector<BucketOp> muonBuckets;
    SmallVector<Value> directions;
    for (ApplyOp apply : applies) {
      BucketStates &states = table[apply.getBucket()];
      if (!states.storage)
        return apply.emitOpError("names a bucket with no storage; run --zero-partition first");

      Value gradient = apply.getGradient();
      if (FlatType type = flatTypeOf(gradient); type.getPlace() != Place::Device)
        gradient = MoveOp::create(b, type.on(Place::Device), gradient, /*earlier=*/Value());

      if (states.bucket.getMuon()) {
        muonBuckets.push_back(states.bucket);
        directions.push_back(updater.advanceMomentum(states, gradient));
      } else {
        updater.updateWeights(states, algorithmOf(options.optimizer), gradient);
      }
      apply.erase();
    }

    // Muon's rounds mix matrices of all its buckets, so their weights are updated last.
    orthogonalizeInRounds(b, symbols, muonBuckets, directions, options.reproducible);
    for (auto [bucket, direction] : llvm::zip_equal(muonBuckets, directions))
      updater.updateWeights(table[bucket.getName()], Algorithm::MuonApply, direction);
    updater.finish();
    return success();
  }
};

} // namespace

std::unique_ptr<Pass> zerocc::createZeroFuseUpdate(const StepOptions &options) {
  return std::make_unique<FuseUpdate>(options);
}
