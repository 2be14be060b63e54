// Emits a kernel's loops, loads and stores, and remembers the values already computed.

#include "passes/codegen/Emitter.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;
using namespace zerocc::graph;

namespace zerocc::codegen {

constexpr int64_t kBufferAlignment = 16;

SmallVector<Type> bufferTypes(KernelOp kernel) {
  return llvm::map_to_vector(llvm::concat<Value>(kernel.getInputs(), kernel.getOutputs()),
                             [](Value tensor) -> Type {
                               return MemRefType::get({typeOf(tensor).getNumElements()},
                                                      storageType(elementTypeOf(tensor)));
                             });
}

void emitRow(Builder &b, KernelOp kernel, const KernelShape &shape, FunctionOpInterface function,
             Value row, Mapping &mapping) {
  auto buffers = function.getArguments().take_front(bufferTypes(kernel).size());
  for (BlockArgument buffer : buffers)
    function.setArgAttr(buffer.getArgNumber(), "llvm.noalias", b.getUnitAttr());

  // Workers that wait for each other share a row, so they all skip it or none does.
  OpBuilder::InsertionGuard guard(b);
  if (kernel.getExpectedRows() > 0) {
    Value mark = memref::LoadOp::create(b, buffers[kernel.getInputs().size() - 1], row);
    Value isNeeded = arith::CmpIOp::create(b, arith::CmpIPredicate::sge, mark,
                                           arith::ConstantIntOp::create(b, 0, 32));
    b.setInsertionPointToStart(scf::IfOp::create(b, isNeeded).thenBlock());
  }
  Emitter(b, kernel, shape, buffers, mapping).storeRow(row);
}

void tidy(FunctionOpInterface function) {
  MLIRContext *context = function.getContext();
  RewritePatternSet patterns(context);
  scf::ForOp::getCanonicalizationPatterns(patterns, context);
  (void)applyPatternsGreedily(function, std::move(patterns));
  IRRewriter rewriter(context);
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, function);
}

Emitter::Emitter(Builder &b, KernelOp kernel, const KernelShape &shape, ValueRange buffers,
                 Mapping &mapping)
    : b(b), kernel(kernel), shape(shape), buffers(buffers), mapping(mapping),
      scopes{{b.getInsertionBlock(), /*isLoop=*/false}} {}

void Emitter::storeRow(Value row) {
  Index rowIndex = space.variable(row, shape.rows() - 1);
  for (const auto &[extent, outputs] : shape.outputsByExtent()) {
    Values tensors =
        llvm::map_to_vector(outputs, [&](size_t output) { return kernel.getOutputs()[output]; });
    SmallVector<ColumnLoop> loops = shape.columnLoops(tensors, extent.width);

    // Equal parts of a concat, as the halves of a rotated head, often come from the same values. In
    // one loop, those are computed once.
    for (ArrayRef<ColumnLoop> rest = loops; !rest.empty();) {
      ArrayRef<ColumnLoop> alike = rest.take_while([&](ColumnLoop other) {
        return other.trips == rest.front().trips && other.lanes == rest.front().lanes;
      });
      storeColumns(outputs, rowIndex, extent, alike);
      rest = rest.drop_front(alike.size());
    }
  }
}

void Emitter::storeColumns(ArrayRef<size_t> outputs, const Index &row, RowExtent extent,
                           ArrayRef<ColumnLoop> alike) {
  int64_t lanes = alike.front().lanes, tripsOfLine = alike.front().trips;
  int64_t trips = extent.lines * tripsOfLine;

  loop(trips, mapping.share(b, trips), {}, [&](const Index &trip, ValueRange) {
    auto [line, vector] = space.divide(trip, tripsOfLine);
    Index first = (row * extent.lines + line) * extent.width + vector * lanes;

    for (ColumnLoop columns : alike) {
      Elements elements{first + columns.start, lanes};
      for (size_t output : outputs)
        store(output, elements, evaluate(kernel.getOutputs()[output], elements));
    }
    return Values();
  });
}

//===--- Scopes ---===//

Value Emitter::evaluate(Value tensor, const Position &position) {
  return evaluate(tensor, elementsAt(shapeOf(tensor), position));
}

Value Emitter::evaluate(Value tensor, const Elements &elements) {
  for (const Scope &scope : scopes)
    if (auto found = scope.known.find({tensor.getAsOpaquePointer(), elements});
        found != scope.known.end())
      return found->second;

  // Leaving a branch alone would only add work, so a value leaves one only along with a loop. That
  // is safe because every index is in bounds whichever branch is taken.
  auto left = scopes.end();
  for (auto scope = scopes.end() - 1;
       scope != scopes.begin() && !space.variesIn(elements.offset, scope->block); --scope)
    if (scope->isLoop)
      left = scope;

  OpBuilder::InsertionGuard guard(b);
  if (left != scopes.end())
    b.setInsertionPoint(left->block->getParentOp());
  std::vector<Scope> inner(std::make_move_iterator(left), std::make_move_iterator(scopes.end()));
  scopes.erase(left, scopes.end());
  Value result = compute(tensor, elements);
  remember(tensor, elements, result);
  llvm::move(inner, std::back_inserter(scopes));
  return result;
}

void Emitter::remember(Value tensor, const Elements &elements, Value result) {
  scopes.back().known[{tensor.getAsOpaquePointer(), elements}] = result;
}

Value Emitter::compute(Value tensor, const Elements &elements) {
  if (auto input = dyn_cast<BlockArgument>(tensor))
    return load(input, elements);
  Operation *op = tensor.getDefiningOp();
  if (auto constant = dyn_cast<arith::ConstantOp>(op)) {
    auto number = cast<SplatElementsAttr>(constant.getValue()).getSplatValue<TypedAttr>();
    return splatConstant(b, number, elements.lanes);
  }
  if (auto reshape = dyn_cast<ReshapeOp>(op))
    return evaluate(reshape.getInput(), elements);
  if (!isElementwise(op))
    return computePositional(tensor, elements);
  Values operands = llvm::map_to_vector(op->getOperands(),
                                        [&](Value operand) { return evaluate(operand, elements); });
  return applyElementwise(b, op, operands, mapping.convertsToBf16());
}

void Emitter::fill(Block *block, bool isLoop, function_ref<Values()> body) {
  OpBuilder::InsertionGuard guard(b);
  block->clear();
  b.setInsertionPointToEnd(block);
  scopes.push_back({block, isLoop});
  scf::YieldOp::create(b, body());
  scopes.pop_back();
}

Emitter::Values Emitter::loop(int64_t trips, std::optional<LoopBounds> share, ValueRange initial,
                              function_ref<Values(const Index &, ValueRange)> body) {
  LoopBounds bounds =
      share ? *share
            : LoopBounds{indexConstant(b, 0), indexConstant(b, trips), indexConstant(b, 1)};
  auto op = scf::ForOp::create(b, bounds.first, bounds.end, bounds.step, initial);
  fill(op.getBody(), /*isLoop=*/true, [&] {
    return body(space.variable(op.getInductionVar(), trips - 1), op.getRegionIterArgs());
  });
  return op.getResults();
}

//===--- Memory ---===//

static llvm::Align alignmentOf(const Index &offset, Type element) {
  return llvm::Align(
      (offset * (element.getIntOrFloatBitWidth() / 8)).commonDivisor(kBufferAlignment));
}

Value Emitter::load(BlockArgument input, const Elements &elements) {
  Value buffer = buffers[input.getArgNumber()];
  Type element = elementTypeOf(input);
  auto loadLane = [&](int64_t lane) -> Value {
    return memref::LoadOp::create(b, buffer,
                                  space.emit(b, elements.offset + lane * elements.stride));
  };
  if (elements.lanes == 1)
    return fromStorage(b, loadLane(0), element);

  auto type = VectorType::get({elements.lanes}, storageType(element));
  Value stored;
  if (elements.stride == 1)
    stored = vector::LoadOp::create(b, type, buffer, space.emit(b, elements.offset),
                                    /*nontemporal=*/false, alignmentOf(elements.offset, element));
  else
    stored = vector::FromElementsOp::create(
        b, type, llvm::map_to_vector(llvm::seq(elements.lanes), loadLane));
  return fromStorage(b, stored, element);
}

void Emitter::store(size_t output, const Elements &elements, Value value) {
  Value buffer = buffers[kernel.getInputs().size() + output];
  Type element = elementTypeOf(kernel.getOutputs()[output]);
  Value stored = toStorage(b, value, element), offset = space.emit(b, elements.offset);
  if (elements.lanes == 1)
    memref::StoreOp::create(b, stored, buffer, offset);
  else
    vector::StoreOp::create(b, stored, buffer, offset, /*nontemporal=*/false,
                            alignmentOf(elements.offset, element));
}

} // namespace zerocc::codegen
