// Kernel fusion. It outlines each group of a FusionPlan as a `graph.kernel`, and launches it.

#include "passes/Passes.h"
#include "passes/Utilities.h"
#include "passes/graph/FusionPlan.h"

#include "mlir/IR/IRMapping.h"

namespace zerocc {
#define GEN_PASS_DEF_GRAPHFUSE
#include "passes/Passes.h.inc"
} // namespace zerocc

using namespace mlir;
using namespace zerocc;
using namespace zerocc::graph;

/// Memory holds a mask as i32.
static RankedTensorType storedTypeOf(Value value) {
  RankedTensorType type = typeOf(value);
  return elementTypeOf(value).isInteger(1) ? type.clone(IntegerType::get(type.getContext(), 32))
                                           : type;
}

/// Converts between a value and its stored form.
static Value castTo(OpBuilder &builder, Value value, Type type) {
  if (value.getType() == type)
    return value;
  if (elementTypeOf(value).isInteger(1))
    return arith::ExtUIOp::create(builder, value.getLoc(), type, value);
  return arith::TruncIOp::create(builder, value.getLoc(), type, value);
}

/// Kernels hold only splats; any other constant is a table in memory.
static void storeTable(arith::ConstantOp constant) {
  auto table = dyn_cast<DenseElementsAttr>(constant.getValue());
  if (!table || table.isSplat())
    return;
  RankedTensorType type = storedTypeOf(constant);
  if (type != table.getType())
    table = table.mapValues(type.getElementType(), [](const APInt &bit) { return bit.zext(32); });
  IRRewriter rewriter(constant);
  Value stored = ConstantOp::create(rewriter, constant.getLoc(), type, table);
  rewriter.replaceOp(constant, castTo(rewriter, stored, constant.getType()));
}

namespace {

/// The module's kernels, each defined once.
class KernelLibrary {
public:
  explicit KernelLibrary(ModuleOp module) : module(module), symbols(module) {
    for (KernelOp kernel : module.getOps<KernelOp>())
      bySignature[signatureOf(kernel)].push_back(kernel);
  }

  KernelOp define(Location location, ArrayRef<Value> inputs, ArrayRef<Value> outputs) {
    OpBuilder builder(module.getContext());
    OwningOpRef<KernelOp> kernel = KernelOp::create(builder, location, "kernel");
    Block *body = builder.createBlock(&kernel->getRegion());
    IRMapping mapping;
    for (Value input : inputs)
      mapping.map(input, castTo(builder, body->addArgument(storedTypeOf(input), location),
                                input.getType()));
    YieldOp::create(builder, location, llvm::map_to_vector(outputs, [&](Value output) {
                      return castTo(builder, cloneExpression(builder, output, mapping),
                                    storedTypeOf(output));
                    }));

    SmallVector<KernelOp> &alike = bySignature[signatureOf(*kernel)];
    for (KernelOp known : alike)
      if (OperationEquivalence::isRegionEquivalentTo(&known.getRegion(), &kernel->getRegion(),
                                                     OperationEquivalence::IgnoreLocations))
        return known;
    kernel->setSymName(freshName());
    alike.push_back(kernel.release());
    symbols.insert(alike.back(), (*module.getOps<func::FuncOp>().begin())->getIterator());
    return alike.back();
  }

private:
  static Type signatureOf(KernelOp kernel) {
    return FunctionType::get(kernel.getContext(), kernel.getInputs(), kernel.getOutputs());
  }

  static Value cloneExpression(OpBuilder &builder, Value value, IRMapping &mapping) {
    if (!mapping.contains(value)) {
      for (Value operand : value.getDefiningOp()->getOperands())
        cloneExpression(builder, operand, mapping);
      kNeedsLabelsAttr.take(builder.clone(*value.getDefiningOp(), mapping));
    }
    return mapping.lookup(value);
  }

  std::string freshName() {
    std::string name;
    do
      name = "kernel" + std::to_string(nextNumber++);
    while (symbols.lookup(name));
    return name;
  }

  ModuleOp module;
  SymbolTable symbols;
  DenseMap<Type, SmallVector<KernelOp>> bySignature;
  int64_t nextNumber = 0;
};

/// Moves each gradient to just after the op that completes it, where its reduction can start.
void followProducers(Block &block) {
  DenseSet<Operation *> passed;
  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block))) {
    passed.insert(op);
    if (!isa<GradientOp>(op))
      continue;
    SmallVector<Operation *> chain{op};
    Operation *producer = op->getOperand(0).getDefiningOp();
    for (; producer && isView(producer); producer = producer->getOperand(0).getDefiningOp())
      chain.push_back(producer);
    if (producer && isCompute(producer) && !passed.contains(producer))
      for (Operation *link : chain)
        link->moveAfter(producer);
  }
}

/// A kernel may be skipped only when each of its results may.
int64_t labelsNeededFor(ArrayRef<Value> outputs) {
  int64_t needed = std::numeric_limits<int64_t>::max();
  for (Value output : outputs) {
    // A call that is skipped leaves its addend as its result, and that must still be rounded.
    auto rounded = output.getDefiningOp<arith::TruncFOp>();
    if (rounded && !rounded.getIn().getDefiningOp<LibraryCall>())
      output = rounded.getIn();

    Operation *op = output.getDefiningOp();
    needed = std::min(needed, op ? kNeedsLabelsAttr.get(op).value_or(0) : 0);
  }
  return needed;
}

void fuse(Block &block, KernelLibrary &kernels) {
  llvm::for_each(llvm::to_vector(block.getOps<arith::ConstantOp>()), storeTable);
  eraseDeadOps(block);

  FusionPlan plan(block);
  IRMapping launched;
  for (const FusionPlan::Group &group : plan.getGroups()) {
    SmallVector<Value> outputs =
        llvm::filter_to_vector(group.values, [&](Value value) { return plan.escapes(value); });
    if (outputs.empty())
      continue;
    Location location = outputs.back().getLoc();
    ArrayRef<Value> inputs = group.inputs.getArrayRef();
    OpBuilder builder(group.before);
    KernelOp kernel = kernels.define(location, inputs, outputs);
    auto launch = LaunchOp::create(builder, location, kernel.getOutputs().getTypes(),
                                   kernel.getName(), inputs);
    if (int64_t labels = labelsNeededFor(outputs); labels > 0)
      kNeedsLabelsAttr.set(launch, labels);
    launched.map(outputs, launch.getResults());
  }

  for (Operation &op : block)
    if (!plan.isComputed(&op) && !isSource(&op))
      copySources(&op, [&](Value value) { return launched.lookupOrDefault(value); });
  eraseDeadOps(block);
  followProducers(block);
}

struct Fuse : zerocc::impl::GraphFuseBase<Fuse> {
  void runOnOperation() override {
    KernelLibrary kernels(getOperation());
    for (func::FuncOp function : getOperation().getOps<func::FuncOp>())
      function.walk([&](Block *block) {
        if (llvm::any_of(*block, [](Operation &op) { return isFusable(&op) && !isSource(&op); }))
          fuse(*block, kernels);
      });
  }
};

} // namespace
