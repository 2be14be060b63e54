// `sched-simulate`: predicts when each command of `@step` runs.

#include "passes/Costs.h"
#include "passes/Passes.h"
#include "passes/Utilities.h"

namespace zerocc {
#define GEN_PASS_DEF_SCHEDSIMULATE
#include "passes/Passes.h.inc"
} // namespace zerocc

using namespace mlir;
using namespace zerocc;
using namespace zerocc::sched;

namespace {

/// Sums over a step.
struct Totals {
  double seconds = 0, exposed = 0, compute = 0;
  /// How long each link is busy: the two of the network, and those behind the offload streams.
  double withinNode = 0, betweenNodes = 0;
  PerStream<double> offload;

  double modelFlops = 0;
  bool half = false;

  double busiestLink() const {
    return std::max({withinNode, betweenNodes, offload[Stream::CopiesIn],
                     offload[Stream::CopiesOut], offload[Stream::Host]});
  }
};

struct Interval {
  double start, end;
};

class Simulator {
public:
  Simulator(ModuleOp module, const CostModel &costs)
      : rates(costs.rates), pricer(module, costs), clocks(rates) {}

  Totals run(func::FuncOp step) && {
    run(step.front());
    return totals;
  }

private:
  void run(Block &block) {
    for (Operation &op : block) {
      if (auto loop = dyn_cast<LoopOp>(op)) {
        endSection();
        trips = loop.getTrips();
        run(*loop.getBody());
        trips = 1;
      } else if (auto phase = dyn_cast<graph::PhaseOp>(op)) {
        inUpdate = phase.getPhase() == graph::Phase::Update;
      } else if (isIssued(&op)) {
        auto [start, end] = simulate(&op);
        kTimeAttr.set(&op, Builder(&op).getDenseF64ArrayAttr({start, end - start}));
      }
    }
    endSection();
  }

  /// Times count from the start of a trip, at which all streams meet.
  void endSection() {
    awaitBusiestRank();
    clocks.awaitAll();

    totals.seconds += trips * clocks.now();
    totals.exposed += trips * clocks.exposed();
    clocks = Clocks(rates);
  }

  /// Commands that single ranks run take as long as the busiest rank does.
  void awaitBusiestRank() {
    double longest = 0;
    for (auto [rank, seconds] : ownWork)
      longest = std::max(longest, seconds);
    ownWork.clear();

    clocks.compute(longest);
    totals.compute += trips * longest;
  }

  Interval simulate(Operation *op) {
    if (std::optional<int64_t> rank = kRankAttr.get(op)) {
      double &busy = ownWork[*rank], start = clocks.now() + busy;
      busy += pricer.costOf(op).seconds;
      return {start, clocks.now() + busy};
    }
    awaitBusiestRank();

    Stream stream = streamOf(op);
    double start = std::max(clocks.now(), clocks.of(stream));
    if (auto record = dyn_cast<RecordOp>(op))
      events[record] = clocks.of(stream);
    else if (auto wait = dyn_cast<WaitOp>(op))
      clocks.await(events.at(wait.getEvent()), stream);
    else if (stream == Stream::Compute)
      compute(op);
    else
      transfer(op, stream);
    return {start, std::max(start, clocks.of(stream))};
  }

  void compute(Operation *op) {
    CommandCost cost = pricer.costOf(op);
    clocks.compute(cost.seconds);

    totals.compute += trips * cost.seconds;
    totals.half |= cost.work.half;
    if (!inUpdate && !zero::kRepeatAttr.isOn(op))
      totals.modelFlops += trips * cost.work.flops;
  }

  void transfer(Operation *op, Stream stream) {
    CommandCost cost = pricer.costOf(op);
    clocks.transfer(stream, cost.seconds);

    totals.withinNode += trips * cost.transfer.withinNode;
    totals.betweenNodes += trips * cost.transfer.betweenNodes;
    totals.offload[stream] += trips * cost.seconds;
  }

  const Rates &rates;
  CommandPricer pricer;
  Clocks clocks;
  Totals totals;

  /// How often the step runs the present section.
  int64_t trips = 1;
  bool inUpdate = false;
  DenseMap<Value, double> events;
  /// The seconds of each rank's own commands since the last one that all ranks ran.
  DenseMap<int64_t, double> ownWork;
};

struct Simulate : zerocc::impl::SchedSimulateBase<Simulate> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    zero::MeshOp mesh = zero::requireMesh(module);
    func::FuncOp step = requireFunction(module, zero::kStepEntry, "run --graph-build-step first");
    if (!mesh || !step)
      return signalPassFailure();

    CostModel costs = costModelOf(module, mesh.getAxes().getRanks());
    Totals totals = Simulator(module, costs).run(step);

    Builder b(module);
    auto number = [&](double value) { return b.getF64FloatAttr(value); };
    kPredictionAttr.set(module,
                        b.getAttr<PredictionAttr>(
                            number(totals.seconds), number(totals.exposed), number(totals.compute),
                            number(totals.busiestLink()), number(totals.modelFlops),
                            number(totals.half ? costs.rates.peakHalf : costs.rates.peakF32)));
  }
};

} // namespace
