// Reads the hardware from a module, and finds the work and the time of its ops.

#include "passes/Costs.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace zerocc;
using kernels::Work;
using sched::bytesOf;

//===--- The hardware ---===//

void zerocc::setCostModel(ModuleOp module, const CostModel &costs) {
  Builder b(module);
  NamedAttrList fields;
  for (const RateField &field : kRateFields)
    fields.set(field.name, b.getF64FloatAttr(costs.rates.*field.member));

  fields.set(zero::kRanksPerNodeField, b.getI64IntegerAttr(costs.ranksPerNode));
  fields.set(zero::kTargetField,
             b.getStringAttr(costs.target == kernels::Target::Cuda ? "cuda" : "cpu"));
  zero::kHardwareAttr.set(module, b.getDictionaryAttr(fields));
}

kernels::Target zerocc::targetOf(ModuleOp module) {
  DictionaryAttr fields = zero::kHardwareAttr.get(module);
  StringAttr target = fields ? fields.getAs<StringAttr>(zero::kTargetField) : nullptr;
  return target && target == "cuda" ? kernels::Target::Cuda : kernels::Target::Cpu;
}

int64_t zerocc::roomOnHost(ModuleOp module, int64_t hostLimit, int64_t deviceBytes) {
  return CostModel{.target = targetOf(module)}.roomOnHost(hostLimit, deviceBytes);
}

CostModel zerocc::costModelOf(ModuleOp module, int64_t worldSize) {
  CostModel costs{.ranksPerNode = worldSize, .target = targetOf(module)};
  DictionaryAttr fields = zero::kHardwareAttr.get(module);
  if (!fields)
    return costs;

  for (const RateField &field : kRateFields)
    if (auto rate = fields.getAs<FloatAttr>(field.name))
      costs.rates.*field.member = rate.getValueAsDouble();
  if (auto ranks = fields.getAs<IntegerAttr>(zero::kRanksPerNodeField))
    costs.ranksPerNode = ranks.getInt();
  return costs;
}

//===--- Work ---===//

static double totalBytes(ValueRange values) {
  double bytes = 0;
  for (Value value : values)
    bytes += value ? bytesOf(value) : 0;
  return bytes;
}

/// Each operand and result once.
static double bytesTouched(Operation *op) {
  return totalBytes(op->getOperands()) + totalBytes(op->getResults());
}

/// A lookup reads only the rows that it returns, and slices only their own parts.
static Work workOfLaunch(Operation *op, graph::KernelOp kernel) {
  Work work{.bytes = bytesTouched(op)};
  for (Value input : kernel.getInputs()) {
    auto takesPart = [&](Operation *user) {
      return isa<graph::SliceOp, graph::GatherOp>(user) && user->getOperand(0) == input;
    };
    if (llvm::all_of(input.getUsers(), takesPart)) {
      int64_t taken = 0;
      for (Operation *user : input.getUsers())
        taken += bytesOf(user->getResult(0));
      work.bytes -= std::max<int64_t>(0, bytesOf(input) - taken);
    }
  }

  if (kernel.getExpectedRows() > 0)
    work.bytes *= 1.0 * kernel.getExpectedRows() / graph::shapeOf(kernel.getOutputs()[0])[0];
  return work;
}

Work zerocc::workOf(Operation *op, const SymbolTable &symbols) {
  return TypeSwitch<Operation *, Work>(op)
      .Case([](graph::LibraryCall call) { return call.getWork(); })
      .Case([](sched::CallOp call) { return call.getDefinition().work(call.describe()); })
      .Case<graph::LaunchOp, sched::LaunchOp>([&](auto launch) {
        return workOfLaunch(launch, symbols.lookup<graph::KernelOp>(launch.getKernel()));
      })
      // These two touch only their own part of the source.
      .Case([](sched::CopyOp copy) { return Work{.bytes = 2.0 * bytesOf(copy.getDestination())}; })
      .Case([](sched::PartialNormOp norm) {
        return Work{.bytes = 1.0 * bytesOf(norm.getGradient()) / norm.getGroupSize()};
      })
      // These two write back some of what they read.
      .Case([](sched::QuantizeOp quantize) {
        return Work{.bytes = bytesTouched(quantize) + totalBytes(Value(quantize.getFeedback()))};
      })
      .Case([](sched::UpdateOp update) {
        return Work{.bytes = bytesTouched(update) + totalBytes(Value(update.getMaster())) +
                             totalBytes(update.getMoments())};
      })
      .Default([](Operation *other) { return Work{.bytes = bytesTouched(other)}; });
}

//===--- Time ---===//

static CommandCost costOfCollective(sched::CollectiveOp op, const CostModel &costs) {
  int64_t whole = std::max(bytesOf(op.getSource()), bytesOf(op.getDestination()));
  zero::RankGroup group{static_cast<int64_t>(op.getGroupStride()),
                        static_cast<int64_t>(op.getGroupSize())};

  TransferTime time = costs.collective(op.getKind(), whole, group);
  return {.seconds =
              time.seconds() + totalBytes(Value(op.getAddend())) / costs.rates.memoryBandwidth,
          .fixedSeconds = time.latency,
          .transfer = time,
          .sentBytes = sentBytes(op.getKind(), whole, group.size)};
}

/// An exchange lasts as long as its busiest link. A link carries as much each way at once.
static CommandCost costOfExchange(sched::ExchangeOp op, const CostModel &costs) {
  DenseMap<int64_t, double> rankSends, rankReceives, nodeSends, nodeReceives;
  double busiestRank = 0, busiestNode = 0;

  for (const sched::ExchangeOp::Transfer &transfer : op.decodeTransfers()) {
    int64_t from = transfer.sender / costs.ranksPerNode,
            to = transfer.receiver / costs.ranksPerNode;
    if (from != to)
      busiestNode = std::max(
          {busiestNode, nodeSends[from] += transfer.bytes, nodeReceives[to] += transfer.bytes});
    else if (transfer.sender != transfer.receiver)
      busiestRank = std::max({busiestRank, rankSends[transfer.sender] += transfer.bytes,
                              rankReceives[transfer.receiver] += transfer.bytes});
  }

  TransferTime time = costs.exchange(busiestRank, busiestNode);
  return {.seconds = time.seconds(), .fixedSeconds = time.latency, .transfer = time};
}

CommandCost CommandPricer::costOf(Operation *command) const {
  if (auto collective = dyn_cast<sched::CollectiveOp>(command))
    return costOfCollective(collective, costs);
  if (auto exchange = dyn_cast<sched::ExchangeOp>(command))
    return costOfExchange(exchange, costs);

  const Rates &rates = costs.rates;
  Work work = workOf(command, symbols);
  zero::Place place = accesses.furthestPlace(command);
  if (place == zero::Place::Device)
    return {.seconds = costs.seconds(work), .fixedSeconds = rates.launchSeconds, .work = work};

  auto copy = dyn_cast<sched::CopyOp>(command);
  if (!copy)
    return {.seconds = work.bytes / rates.hostMemoryBandwidth};

  double bandwidth = place == zero::Place::Disk ? rates.diskBandwidth : rates.hostLinkBandwidth;
  return {.seconds = rates.launchSeconds + bytesOf(copy.getDestination()) / bandwidth,
          .fixedSeconds = rates.launchSeconds};
}
