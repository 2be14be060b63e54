// `zero-plan`: asks the planner, and writes its decisions into the module.

#include "passes/OptionTable.h"
#include "passes/Passes.h"
#include "passes/Utilities.h"
#include "passes/planner/Declare.h"
#include "passes/planner/Explain.h"
#include "passes/zero/Describe.h"

namespace zerocc {
#define GEN_PASS_DEF_ZEROPLAN
#include "passes/Passes.h.inc"
} // namespace zerocc

using namespace mlir;
using namespace zerocc;
using namespace zerocc::zero;

//===--- Settings that shorter rows follow ---===//

/// The stage, each knob, and then the tensors as `infer` reads them.
static SmallVector<int64_t> formatSettings(const planner::Settings &settings,
                                           const planner::Problem &problem) {
  SmallVector<int64_t> numbers{settings.stage};
  llvm::append_range(numbers, settings.knobs);
  llvm::append_range(numbers, planner::readOrderOf(problem.infer));
  return numbers;
}

/// Gives `problem` its order of reads too.
static std::optional<planner::Settings> parseSettings(ArrayRef<int64_t> numbers,
                                                      planner::Problem &problem) {
  if (numbers.size() <= planner::KnobCount || *llvm::min_element(numbers) < 0 || numbers[0] > 3)
    return std::nullopt;

  ArrayRef<int64_t> reads = numbers.drop_front(1 + planner::KnobCount);
  if (!reads.empty() && *llvm::max_element(reads) >= std::ssize(problem.tensors))
    return std::nullopt;
  problem.readOrder.assign(reads.begin(), reads.end());

  planner::Settings settings{static_cast<int>(numbers[0])};
  llvm::copy(numbers.slice(1, planner::KnobCount), settings.knobs.begin());
  return settings;
}

//===--- Decisions about single ops ---===//

/// Tells each read which gather serves it, and the first read of each gather how early that starts.
static void annotateReads(const ProgramSource &source, const planner::Timeline &timeline,
                          ArrayRef<planner::Fetch> fetches, ArrayRef<int> bucketOf) {
  DenseMap<int, size_t> currentFetch;
  size_t started = 0;
  for (int position = 0; position < timeline.size(); ++position) {
    for (; started < fetches.size() && fetches[started].first <= position; ++started)
      currentFetch[fetches[started].bucket] = started;

    auto [op, isRepeat] = timeline.runs[position];
    for (auto [read, tensor] :
         llvm::zip_equal(source.sites[op].reads, timeline.at(position).reads)) {
      auto current = currentFetch.find(bucketOf[tensor]);
      if (current == currentFetch.end())
        continue;

      const planner::Fetch &fetch = fetches[current->second];
      (isRepeat ? kRepeatFetchAttr : kFetchAttr).set(read, current->second);
      if (position == fetch.first && fetch.start < position)
        (isRepeat ? kRepeatLeadAttr : kLeadAttr).set(read, position - fetch.start);
    }
  }
}

static void annotateRepeats(const ProgramSource &source, const planner::Timeline &timeline) {
  int following = 0;
  for (auto [op, isRepeat] : llvm::reverse(timeline.runs)) {
    if (isRepeat)
      kRecomputeAttr.set(source.sites[op].op, following);
    else
      following = op;
  }
}

static void annotateEvictions(const ProgramSource &source, const planner::Timeline &timeline) {
  for (const planner::Eviction &eviction : timeline.evictions) {
    Operation *producer = source.sites[timeline.runs[eviction.produced].op].op;
    SmallVector<int64_t> triples;
    if (DenseI64ArrayAttr earlier = kEvictAttr.get(producer))
      llvm::append_range(triples, earlier.asArrayRef());

    triples.append({eviction.activation - timeline.at(eviction.produced).outputs.front(),
                    eviction.awaited - eviction.produced, eviction.restored - eviction.produced});
    kEvictAttr.set(producer, Builder(producer).getDenseI64ArrayAttr(triples));
  }
}

static void insertAwaits(const ProgramSource &source, const planner::Timeline &timeline,
                         ArrayRef<planner::Reduction> reductions, ArrayRef<BucketOp> buckets) {
  // Backwards, since each goes in front of those that are already at its place.
  for (const planner::Reduction &reduction : llvm::reverse(reductions)) {
    Operation *last = source.sites[timeline.runs[reduction.awaited].op].last;
    OpBuilder builder(isa<func::ReturnOp>(last) ? last : last->getNextNode());
    BucketOp bucket = buckets[reduction.bucket];
    AwaitGradientOp::create(builder, last->getLoc(), bucket.getName());
  }
}

namespace {

/// Writes one choice of the planner into the module.
class DecisionWriter {
public:
  DecisionWriter(ModuleOp module, const Description &description, planner::SearchSpace &space,
                 const planner::Choice &choice)
      : module(module), description(description), problem(description.problem), space(space),
        choice(choice), train(description.train[choice.settings.knobs[planner::Variant]]),
        uses(space.usesOf(choice.settings)), schedule(space.scheduleOf(choice.settings)),
        bucketOf(planner::bucketOfTensors(problem, uses.buckets)) {}

  void write(bool explains) {
    if (description.train.size() > 1)
      kChosenAttr.set(train.function);

    SmallVector<BucketOp> buckets = declareBuckets();
    annotateRepeats(train, uses.timeline);
    annotateEvictions(train, uses.timeline);
    annotateReads(train, uses.timeline, schedule.fetches, bucketOf);
    insertAwaits(train, uses.timeline, schedule.reductions, buckets);

    if (description.infer.function)
      annotateReads(description.infer, space.evalUsesOf(choice.settings).timeline,
                    space.evalScheduleOf(choice.settings, schedule).fetches, bucketOf);
    recordEstimate(explains);
  }

private:
  SmallVector<BucketOp> declareBuckets() {
    OpBuilder builder(*module.getOps<func::FuncOp>().begin());
    MeshOp::create(builder, module.getLoc(), planner::meshFor(problem), choice.settings.stage);

    SmallVector<BucketOp> buckets;
    for (auto [index, bucket, policy] : llvm::enumerate(uses.buckets, schedule.policies)) {
      auto weights = llvm::map_to_vector(bucket.tensors,
                                         [&](int tensor) { return description.weights[tensor]; });
      buckets.push_back(planner::declareBucket(builder, problem, "bucket" + std::to_string(index),
                                               bucket, policy, weights));
      if (policy.isOffloaded() && schedule.updateOverlap > 0)
        buckets.back().setUpdateOverlap(schedule.updateOverlap);
    }
    return buckets;
  }

  void recordEstimate(bool explains) {
    MLIRContext *context = module.getContext();
    SmallVector<ReasonAttr> reasons;
    if (explains)
      for (const planner::Explanation &why : explain(space, choice))
        reasons.push_back(ReasonAttr::get(context, why.subject, why.choice, why.reason));

    planner::StepTime time = estimateTime(problem, uses, schedule);
    int64_t chunkRows = graph::kChunkRowsAttr.get(train.function).value_or(0);
    auto settings = DenseI64ArrayAttr::get(context, formatSettings(choice.settings, problem));

    auto activationsUnder = [&](const planner::Settings &each) {
      bool fits = choice.estimate.bytes <= problem.options.memoryLimit;
      return fits ? 0 : *llvm::max_element(space.usesOf(each).timeline.activationBytes);
    };
    auto atMost = [&](const planner::Settings &each, planner::Knob knob) {
      return each.with(knob, space.rangeOf(each.stage, knob).highest);
    };
    int64_t activations = activationsUnder(choice.settings);
    int64_t least = activationsUnder(
        atMost(atMost(choice.settings, planner::Recompute), planner::OffloadActivations));

    kPlanAttr.set(module, PlanAttr::get(context, choice.estimate.bytes,
                                        Builder(context).getF64FloatAttr(time.seconds),
                                        time.collectives, time.sentBytes, chunkRows, settings,
                                        activations, std::min(activations, least), reasons));
  }

  ModuleOp module;
  const Description &description;
  const planner::Problem &problem;
  planner::SearchSpace &space;
  const planner::Choice &choice;
  const ProgramSource &train;
  const planner::BucketUses &uses;
  planner::Schedule schedule;
  std::vector<int> bucketOf;
};

struct Plan : ConfiguredPass<zerocc::impl::ZeroPlanBase<Plan>> {
  /// It takes every option, since its probes run the passes that follow.
  explicit Plan(const StepOptions &options = {}) : ConfiguredPass(options, {}) {}

  void runOnOperation() override {
    if (failed(plan(getOperation())))
      signalPassFailure();
  }

  LogicalResult plan(ModuleOp module) {
    if (!requireFunction(module, kTrainFunction, "run --graph-autodiff first"))
      return failure();
    FailureOr<Description> description = describe(module, options);
    if (failed(description))
      return failure();

    std::optional<planner::Settings> longest =
        parseSettings(options.followed, description->problem);
    planner::SearchSpace space(description->problem);
    bool isKnown = longest && longest->knobs[planner::Size] <=
                                  space.rangeOf(longest->stage, planner::Size).highest;
    if (!options.followed.empty() && !isKnown)
      return emitError(module.getLoc(), "'follow' is not the settings of a plan for this model");

    planner::Choice choice = longest               ? follow(space, *longest)
                             : options.fixedPolicy ? chooseFixedPolicy(space)
                                                   : search(space);
    bool searched = !longest && !options.fixedPolicy;
    DecisionWriter(module, *description, space, choice).write(/*explains=*/searched);

    if (searched && choice.estimate.bytes <= options.memoryLimit)
      if (std::optional<std::string> warning = findCostlyBounds(space, choice))
        emitWarning(UnknownLoc::get(&getContext()), *warning);
    return success();
  }
};

} // namespace

std::unique_ptr<Pass> zerocc::createZeroPlan(const StepOptions &options) {
  return std::make_unique<Plan>(options);
}
