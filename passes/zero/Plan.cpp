#include "passes/Costs.h"
#include "passes/Passes.h"
#include "passes/Utilities.h"
#include "passes/graph/Head.h"
#include "passes/planner/BucketCosts.h"
#include "passes/planner/Explain.h"
#include "passes/zero/Describe.h"

namespace zerocc {
#define GEN_PASS_DEF_ZEROPLAN
#include "passes/Passes.h.inc"
} // namespace zerocc

using namespace mlir;
using namespace zerocc;
using namespace zerocc::zero;

template <typename T>
static std::optional<T> unlessNegative(int64_t option) {
  return option < 0 ? std::nullopt : std::optional<T>(option);
}

static void setInteger(Operation *op, StringRef name, int64_t value) {
  op->setDiscardableAttr(name, Builder(op).getI64IntegerAttr(value));
}

static void annotateReads(const Described &function, const planner::Timeline &timeline,
                          ArrayRef<planner::Fetch> fetches, ArrayRef<int> bucketOf) {
  DenseMap<int, int64_t> currentFetch;
  size_t started = 0;
  for (auto [position, run] : llvm::enumerate(timeline.runs)) {
    int now = position;
    for (; started < fetches.size() && fetches[started].first <= now; ++started)
      currentFetch[fetches[started].bucket] = started;
    for (auto [read, tensor] : llvm::zip_equal(function.reads[run.step], timeline.at(now).reads)) {
      auto number = currentFetch.find(bucketOf[tensor]);
      if (number == currentFetch.end())
        continue;
      setInteger(read, run.repeat ? kRefetchAttr : kFetchAttr, number->second);
      if (const planner::Fetch &fetch = fetches[number->second];
          now == fetch.first && fetch.start < now)
        setInteger(read, run.repeat ? kReleadAttr : kLeadAttr, now - fetch.start);
    }
  }
}

static void annotateRepeats(const Described &function, const planner::Timeline &timeline) {
  int following = 0;
  for (planner::Timeline::Run run : llvm::reverse(timeline.runs))
    if (run.repeat)
      setInteger(function.ops[run.step], kRecomputeAttr, following);
    else
      following = run.step;
}

static SmallVector<int64_t> meshFor(const planner::Problem &problem) {
  SmallVector<int64_t> mesh;
  int64_t inner = 1;
  for (int64_t ranks : planner::nestedGroups(problem))
    mesh.insert(mesh.begin(), ranks / std::exchange(inner, ranks));
  return mesh;
}

static std::optional<planner::Offload> parseOffload(StringRef word) {
  if (word == "auto")
    return planner::Offload{planner::Place::Host, true};
  if (std::optional<Place> place = symbolizePlace(word))
    return planner::Offload{static_cast<planner::Place>(*place)};
  return {};
}

static std::optional<Place> unlessDevice(planner::Place place) {
  return place == planner::Place::Device ? std::nullopt : std::optional(static_cast<Place>(place));
}

/// The stage, each knob, and then the tensors as `infer` reads them.
static SmallVector<int32_t> formatSettings(const planner::Point &point,
                                           const planner::Problem &problem) {
  SmallVector<int32_t> settings{point.stage};
  llvm::append_range(settings, point.knobs);
  for (const planner::Step &step : problem.infer.steps)
    llvm::append_range(settings, step.reads);
  return settings;
}

/// Gives `problem` its order of reads too.
static std::optional<planner::Point> parseSettings(ArrayRef<int32_t> settings,
                                                   planner::Problem &problem) {
  if (settings.size() <= planner::KnobCount || *llvm::min_element(settings) < 0 || settings[0] > 3)
    return std::nullopt;
  ArrayRef<int32_t> reads = settings.drop_front(1 + planner::KnobCount);
  if (!reads.empty() && *llvm::max_element(reads) >= std::ssize(problem.tensors))
    return std::nullopt;
  problem.readOrder = reads;
  planner::Point point{settings[0]};
  llvm::copy(settings.slice(1, planner::KnobCount), point.knobs.begin());
  return point;
}

namespace {

struct Plan : zerocc::impl::ZeroPlanBase<Plan> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (!requireFunction(module, kTrainFunction, "run --graph-autodiff first"))
      return signalPassFailure();
    planner::Problem problem = describeJob();
    int64_t node = problem.costs.ranksPerNode;
    if (worldSize < 1 || node < 1 || worldSize % node != 0 || stage > 3 || accumulation < 1) {
      emitError(module.getLoc(), "the ranks must fill whole nodes, the stage be at most 3, and the "
                                 "accumulation at least 1");
      return signalPassFailure();
    }
    if (failed(describeExtensions(problem)))
      return signalPassFailure();
    mesh = meshFor(problem);

    SymbolTable symbols(module);
    SmallVector<func::FuncOp> variants = variantsOf(module, kTrainFunction);
    std::vector<Described> train;
    for (func::FuncOp variant : variants)
      problem.train.push_back(train.emplace_back(describe(variant, symbols, tensorOf)).program);
    Described infer;
    if (auto function = symbols.lookup<func::FuncOp>(kInferFunction))
      infer = describe(function, symbols, tensorOf);
    problem.infer = infer.program;
    for (graph::GradientOp gradient : variants[0].getOps<graph::GradientOp>())
      problem.widths.wire = graph::typeOf(gradient.getValue()).getElementTypeBitWidth() / 8;

    std::optional<planner::Point> longest = parseSettings(*followed, problem);
    planner::Space space(problem);
    if (!followed.empty() &&
        (!longest ||
         longest->knobs[planner::Size] > space.rangeOf(longest->stage, planner::Size).highest)) {
      emitError(module.getLoc(), "'follow' is not the settings of a plan for this model");
      return signalPassFailure();
    }
    planner::Choice choice = longest       ? follow(space, *longest)
                             : fixedPolicy ? planner::chooseFixedPolicy(space)
                                           : search(space);
    int chosen = choice.point.knobs[planner::Variant];
    if (variants.size() > 1)
      variants[chosen]->setAttr(kChosenAttr, UnitAttr::get(&getContext()));
    annotate(space, choice.point, variants[chosen], train[chosen], infer);
    report(space, choice, variants[chosen], /*explains=*/!fixedPolicy && !longest);
  }

  planner::Problem describeJob() {
    planner::Problem problem{
        .costs = costModelOf(getOperation(), worldSize),
        .worldSize = worldSize,
        .accumulation = accumulation,
        .widths = {.accumulator = accumulatorBytes},
        .moments = moments,
        .reproducible = reproducible,
        .stage = unlessNegative<int>(stage),
        .recompute = unlessNegative<bool>(recompute),
        .memoryLimit = unlessNegative<int64_t>(memoryLimit),
        .bounds = {unlessNegative<int64_t>(reduceBucket), unlessNegative<int64_t>(allGatherBucket),
                   unlessNegative<int64_t>(prefetch), unlessNegative<int64_t>(maxLive),
                   unlessNegative<int64_t>(maxReuseDistance),
                   unlessNegative<int64_t>(parameterPersistence),
                   unlessNegative<int64_t>(modelPersistence)}};
    parameters = llvm::to_vector(getOperation().getOps<graph::ParameterOp>());
    tensorOf.clear();
    for (graph::ParameterOp parameter : parameters) {
      tensorOf[parameter.getName()] = std::ssize(problem.tensors);
      problem.widths.training = parameter.getType().getElementTypeBitWidth() / 8;
      planner::Tensor &tensor = problem.tensors.emplace_back(parameter.getType().getNumElements());
      if (parameter.getFrozen())
        tensor.kind = planner::TensorKind::Frozen;
      else if (muon && parameter.getHiddenMatrix())
        tensor.kind = planner::TensorKind::Muon;
    }
    return problem;
  }

  LogicalResult describeExtensions(planner::Problem &problem) {
    int64_t shards = shardGroup > 0 ? shardGroup : worldSize, node = problem.costs.ranksPerNode;
    std::optional<planner::Offload> state = parseOffload(offloadState),
                                    weights = parseOffload(offloadWeights);
    if (!state || !weights || worldSize % shards != 0 ||
        (secondaryGroup > 0 && shards % secondaryGroup != 0))
      return emitError(getOperation().getLoc(),
                       "the groups must divide the world and each other, and "
                       "a place is device, host, disk or auto");
    problem.extensions = {.secondaryRequired = secondaryGroup > 1,
                          .quantizedWeights = quantizedWeights,
                          .quantizedFrozen = quantizedFrozen,
                          .quantizedGradients = quantizedGradients,
                          .feedback = feedback,
                          .state = *state,
                          .weights = *weights};
    if (shards < worldSize)
      problem.extensions.shardGroup = shards;
    int64_t secondary = secondaryGroup < 0 ? node : secondaryGroup;
    if (1 < secondary && secondary < shards && shards % secondary == 0)
      problem.extensions.secondaryGroup = secondary;
    return success();
  }

  void annotate(planner::Space &space, const planner::Point &point, func::FuncOp function,
                const Described &train, const Described &infer) {
    const planner::Problem &problem = space.getProblem();
    const planner::BucketUses &uses = space.usesOf(point);
    planner::Schedule schedule = space.scheduleOf(point);
    std::vector<int> bucketOf = planner::bucketOfTensors(problem, uses.buckets);

    OpBuilder builder(*getOperation().getOps<func::FuncOp>().begin());
    MeshOp::create(builder, getOperation().getLoc(), mesh, point.stage);
    for (auto [index, bucket, treatment] : llvm::enumerate(uses.buckets, schedule.treatments))
      declare(builder, problem, index, bucket, treatment);

    annotateRepeats(train, uses.timeline);
    annotateReads(train, uses.timeline, schedule.fetches, bucketOf);
    DenseMap<int, int> lags;
    for (auto [bucket, ready, awaited] : schedule.reductions)
      lags[bucket] = awaited - ready;
    for (auto gradient : function.getOps<graph::GradientOp>())
      setInteger(gradient, kLagAttr, lags.at(bucketOf[tensorOf.at(gradient.getParameter())]));

    if (infer.ops.empty())
      return;
    planner::Timeline timeline(problem.infer, problem.costs, std::vector<bool>(infer.ops.size()));
    planner::Overlap overlap{std::min(1, point.knobs[planner::Gathers])};
    annotateReads(
        infer, timeline,
        makeSchedule(problem, {problem, timeline, uses.buckets}, schedule.treatments, overlap)
            .fetches,
        bucketOf);
  }

  void declare(OpBuilder &builder, const planner::Problem &problem, size_t index,
               const planner::Bucket &bucket, const planner::Treatment &treatment) {
    graph::ParameterOp first = parameters[bucket.tensors.front()];
    auto names = llvm::map_to_vector(bucket.tensors, [&](int tensor) -> Attribute {
      return FlatSymbolRefAttr::get(parameters[tensor].getSymNameAttr());
    });
    auto op = BucketOp::create(builder, first.getLoc(), TypeRange(), ValueRange());
    op.setSymName("bucket" + std::to_string(index));
    op.setType(
        FlatType::get(bucket.elements, first.getType().getElementType(), mesh, Layout::Replicated));
    op.setParametersAttr(builder.getArrayAttr(names));
    op.setOffsets(bucket.offsets);
    op.setResidency(static_cast<Residency>(treatment.residency));
    op.setSharded(treatment.sharded);
    op.setDeferred(treatment.deferred);
    op.setMuon(bucket.kind == planner::TensorKind::Muon);

    bool frozen = bucket.kind == planner::TensorKind::Frozen;
    int64_t ranks = planner::shardRanks(problem, bucket, treatment);
    if (treatment.sharded && ranks < worldSize)
      op.setShardGroup(ranks);
    if (treatment.secondary && !frozen && treatment.residency == planner::Residency::Fetch)
      op.setSecondaryGroup(problem.extensions.secondaryGroup);
    op.setQuantizedWeights(planner::gathersQuantized(problem, bucket, treatment));
    op.setQuantizedStorage(op.getQuantizedWeights() && frozen && quantizedFrozen);
    op.setQuantizedGradients(quantizedGradients && !frozen && ranks > 1);
    op.setStatePlace(unlessDevice(treatment.state));
    op.setWeightsPlace(unlessDevice(treatment.weights));
    op.setHostUpdate(planner::updatesOnHost(problem, bucket, treatment));
  }

  void report(planner::Space &space, const planner::Choice &choice, func::FuncOp variant,
              bool explains) {
    ModuleOp module = getOperation();
    Builder b(module);
    NamedAttrList outcome;
    outcome.set("bytes", b.getI64IntegerAttr(choice.estimate.bytes));
    outcome.set("seconds", b.getF64FloatAttr(choice.estimate.seconds));
    outcome.set("settings",
                b.getDenseI32ArrayAttr(formatSettings(choice.point, space.getProblem())));
    if (Attribute chunkRows = variant->getAttr(graph::kChunkRowsAttr.name))
      outcome.set(graph::kChunkRowsAttr.name, chunkRows);
    if (explains) {
      auto reasons = llvm::map_to_vector(explain(space, choice), [&](const auto &why) -> Attribute {
        return b.getStrArrayAttr({why.subject, why.choice, why.reason});
      });
      outcome.set("decisions", b.getArrayAttr(reasons));
    }
    if (explains && (memoryLimit < 0 || choice.estimate.bytes <= memoryLimit))
      if (std::optional<std::string> warning = findCostlyBounds(space.getProblem(), choice))
        emitWarning(UnknownLoc::get(&getContext()), *warning);
    module->setAttr(kPlanAttr, b.getDictionaryAttr(outcome));
  }

  SmallVector<int64_t> mesh;
  SmallVector<graph::ParameterOp> parameters;
  DenseMap<StringRef, int> tensorOf;
};

} // namespace
