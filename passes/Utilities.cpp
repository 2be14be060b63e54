// Finds functions and inputs, and says which ops compute and which only name memory.

#include "passes/Utilities.h"

#include "dialects/zero/Zero.h"
#include "kernels/Layout.h"

#include "mlir/IR/Matchers.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

using namespace mlir;
using namespace zerocc;
using namespace zerocc::graph;

int64_t zerocc::accumulationOf(func::FuncOp entry) {
  return kAccumulationAttr.get(entry).value_or(1);
}

/// The result after the sum and the count that has this many axes, or null.
static Value metricOf(func::FuncOp model, int64_t rank) {
  for (OpOperand &result : model.front().getTerminator()->getOpOperands()) {
    auto type = dyn_cast<RankedTensorType>(result.get().getType());
    if (result.getOperandNumber() >= 2 && type && type.hasStaticShape() && type.getRank() == rank &&
        type.getElementType().isF32() &&
        (rank == 1 ? type.getNumElements() > 1 : type.getDimSize(1) == 2))
      return result.get();
  }
  return {};
}

Value zerocc::routingOf(func::FuncOp model) { return metricOf(model, 1); }
Value zerocc::scoresOf(func::FuncOp model) { return metricOf(model, 2); }

int64_t zerocc::statisticsWordsFor(int64_t worldSize, int64_t accumulation, Value routing,
                                   Value scores) {
  return kernels::statisticsWords(worldSize, accumulation,
                                  routing ? typeOf(routing).getNumElements() - 1 : 0,
                                  scores ? shapeOf(scores)[0] : 0);
}

int64_t zerocc::statisticsWordsOf(func::FuncOp entry, int64_t worldSize) {
  Value routing, scores;
  entry.walk([&](LossOp loss) {
    routing = loss.getRouting();
    scores = loss.getScores();
    return WalkResult::interrupt();
  });
  return statisticsWordsFor(worldSize, accumulationOf(entry), routing, scores);
}

func::FuncOp zerocc::requireFunction(ModuleOp module, StringRef name, StringRef hint) {
  auto function = module.lookupSymbol<func::FuncOp>(name);
  if (function && function.getBody().hasOneBlock())
    return function;
  emitError(module.getLoc()) << "there is no function @" << name << " of one block; " << hint;
  return {};
}

SmallVector<func::FuncOp> zerocc::variantsOf(ModuleOp module, StringRef name) {
  return llvm::filter_to_vector(module.getOps<func::FuncOp>(), [&](func::FuncOp function) {
    return function.getName() == name ||
           (kVariantAttr.isOn(function) && function.getName().split('.').first == name);
  });
}

func::FuncOp zerocc::addEntry(OpBuilder &builder, ModuleOp module, StringRef name) {
  builder.setInsertionPointToEnd(module.getBody());
  auto entry =
      func::FuncOp::create(builder, module.getLoc(), name, builder.getFunctionType({}, {}));
  builder.setInsertionPointToEnd(entry.addEntryBlock());
  builder.setInsertionPoint(func::ReturnOp::create(builder, module.getLoc()));
  return entry;
}

Value zerocc::findInput(func::FuncOp function, StringRef name) {
  for (BlockArgument argument : function.getArguments())
    if (StringAttr input = inputNameOf(argument); input && input == name)
      return argument;
  return {};
}

/// Whether that many rows of `tensor` end on a buffer boundary, in any element type.
static bool isAligned(Value tensor, int64_t rows) {
  int64_t elements = rows * llvm::product_of(shapeOf(tensor).drop_front());
  return !elementTypeOf(tensor).isInteger(1) && elements * 2 % kernels::kBufferAlignment == 0;
}

bool zerocc::isView(Operation *op) {
  if (auto slice = dyn_cast<SliceOp>(op))
    return slice.getAxis() == 0 && isAligned(slice, slice.getStart());
  return isa<ReshapeOp>(op) && isAligned(op->getResult(0), 0);
}

bool zerocc::isRowConcat(Operation *op) {
  auto concat = dyn_cast<ConcatOp>(op);
  return concat && concat.getAxis() == 0 &&
         llvm::all_of(concat.getInputs().drop_back(),
                      [](Value input) { return isAligned(input, shapeOf(input)[0]); });
}

bool zerocc::joinsTiles(Operation *op) {
  auto concat = dyn_cast_if_present<ConcatOp>(op);
  return concat && concat.getTiles();
}

bool zerocc::isZeros(Operation *op) {
  return isa<arith::ConstantOp>(op) && isFusable(op) && matchPattern(op, m_PosZeroFloat());
}

bool zerocc::isSource(Operation *op) {
  return isa<ReadOp, ScalesOp, ConstantOp>(op) || isView(op) || isZeros(op);
}

void zerocc::copySources(Operation *op, function_ref<Value(Value)> lookup,
                         function_ref<void(Operation *)> onCopy) {
  OpBuilder builder(op);
  for (OpOperand &use : op->getOpOperands()) {
    use.set(lookup(use.get()));
    if (Operation *source = use.get().getDefiningOp(); source && isSource(source)) {
      Operation *copy = builder.clone(*source);
      copySources(copy, lookup, onCopy);
      use.set(copy->getResult(0));
      if (onCopy)
        onCopy(copy);
    }
  }
}

bool zerocc::isCompute(Operation *op) {
  return isa<LaunchOp, LibraryCall, zero::CommunicateOp>(op);
}

void zerocc::eraseDeadOps(Block &block) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block)))
    if (isOpTriviallyDead(&op))
      op.erase();
}
