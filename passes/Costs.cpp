#include "passes/Costs.h"

#include "dialects/sched/Access.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace zerocc;
using planner::Work;

constexpr StringLiteral kRanksPerNode = "ranks_per_node", kTarget = "target";

void zerocc::setCostModel(ModuleOp module, const planner::CostModel &costs,
                          kernels::Target target) {
  Builder b(module);
  NamedAttrList fields;
  for (const RateField &field : kRateFields)
    fields.set(field.name, b.getF64FloatAttr(costs.rates.*field.member));
  fields.set(kRanksPerNode, b.getI64IntegerAttr(costs.ranksPerNode));
  fields.set(kTarget, b.getStringAttr(target == kernels::Target::Cuda ? "cuda" : "cpu"));
  module->setAttr(kHardwareAttr, b.getDictionaryAttr(fields));
}

kernels::Target zerocc::targetOf(ModuleOp module) {
  auto fields = module->getAttrOfType<DictionaryAttr>(kHardwareAttr);
  StringAttr target = fields ? fields.getAs<StringAttr>(kTarget) : nullptr;
  return target && target == "cuda" ? kernels::Target::Cuda : kernels::Target::Cpu;
}

planner::CostModel zerocc::costModelOf(ModuleOp module, int64_t worldSize) {
  planner::CostModel costs{.ranksPerNode = worldSize};
  auto fields = module->getAttrOfType<DictionaryAttr>(kHardwareAttr);
  if (!fields)
    return costs;
  for (const RateField &field : kRateFields)
    if (auto rate = fields.getAs<FloatAttr>(field.name))
      costs.rates.*field.member = rate.getValueAsDouble();
  if (auto ranks = fields.getAs<IntegerAttr>(kRanksPerNode))
    costs.ranksPerNode = ranks.getInt();
  return costs;
}

static double bytesTouched(Operation *op) {
  double bytes = 0;
  for (Value value : llvm::concat<Value>(op->getOperands(), op->getResults()))
    bytes += sched::bytesOf(value);
  return bytes;
}

/// A lookup reads only the rows that it returns.
static Work launch(Operation *op, graph::KernelOp kernel) {
  Work work{.bytes = bytesTouched(op)};
  for (Value input : kernel.getInputs())
    if (auto gather = input.hasOneUse() ? dyn_cast<graph::GatherOp>(*input.user_begin()) : nullptr;
        gather && gather.getTable() == input)
      work.bytes -=
          std::max<int64_t>(0, sched::bytesOf(input) - sched::bytesOf(gather.getResult()));
  return work;
}

Work zerocc::workOf(Operation *op, const SymbolTable &symbols) {
  return TypeSwitch<Operation *, Work>(op)
      .Case([](graph::LibraryCall call) { return call.getWork(); })
      .Case([](sched::CallOp call) { return call.getDefinition().work(call.describe()); })
      .Case<graph::LaunchOp, sched::LaunchOp>(
          [&](auto l) { return launch(l, symbols.lookup<graph::KernelOp>(l.getKernel())); })
      .Case([](sched::CopyOp copy) {
        return Work{.bytes = 2.0 * sched::bytesOf(copy.getDestination())};
      })
      .Case([](sched::QuantizeOp quantize) {
        return Work{.bytes = bytesTouched(quantize) +
                             (quantize.getFeedback() ? sched::bytesOf(quantize.getFeedback()) : 0)};
      })
      .Case([](sched::PartialNormOp norm) {
        return Work{.bytes = 1.0 * sched::bytesOf(norm.getGradient()) / norm.getGroupSize()};
      })
      .Case([](sched::UpdateOp update) {
        // Masters and moments are both read and written.
        Work work{.bytes = bytesTouched(update)};
        for (Value state : update.getMoments())
          work.bytes += sched::bytesOf(state);
        work.bytes += update.getMaster() ? sched::bytesOf(update.getMaster()) : 0;
        return work;
      })
      .Default([](Operation *other) { return Work{.bytes = bytesTouched(other)}; });
}
