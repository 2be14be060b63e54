// The rule by which each op is row-wise, and its copy for some of the rows.

#include "passes/graph/RowWise.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace zerocc;
using namespace zerocc::graph;

Dependencies::Dependencies(func::FuncOp model) {
  batch.insert_range(model.getArguments());
  for (Operation &op : model.getOps()) {
    auto reads = [&](const DenseSet<Value> &values) {
      return llvm::any_of(op.getOperands(), [&](Value value) { return values.contains(value); });
    };
    if (reads(batch))
      batch.insert_range(op.getResults());
    if (reads(weights) || isa<ReadOp>(op))
      weights.insert_range(op.getResults());
  }
}

/// Null unless the op draws a number for each element of its result.
static Value keysOf(Operation *op) {
  return TypeSwitch<Operation *, Value>(op)
      .Case<DropoutOp, NoiseOp>([](auto random) { return random.getKeys(); })
      .Default([](Operation *) { return Value(); });
}

RowWise::RowWise(func::FuncOp model, int64_t rows) : rows(rows), depends(model) {
  for (Operation &op : model.getOps())
    if (Value keys = keysOf(&op); keys && rows % shapeOf(keys)[0] == 0)
      keyRows = shapeOf(keys)[0];
}

int64_t RowWise::rowAxesOf(Value value) const {
  int64_t product = 1;
  for (auto [axis, length] : llvm::enumerate(shapeOf(value))) {
    product *= length;
    if (product == rows)
      return static_cast<int64_t>(axis) + 1;
  }
  return 0;
}

SmallVector<int64_t> RowWise::partShape(Value value, int64_t height) const {
  SmallVector<int64_t> shape(shapeOf(value));
  std::fill_n(shape.begin(), rowAxesOf(value), 1);
  shape[0] = height;
  return shape;
}

bool RowWise::combinesRows(Operation *op) const {
  auto reduce = dyn_cast<ReduceOp>(op);
  return reduce && reduce.getAxis() == 0 && rowAxesOf(reduce.getInput()) == 1;
}

/// Either every row gets the same, or each its own. Repeating along only some row axes is neither.
std::optional<RowWise::Operands> RowWise::operandsOfBroadcast(BroadcastOp op) const {
  ArrayRef<int64_t> shape = shapeOf(op.getInput());
  size_t within = shapeOf(op).size() - rowAxesOf(op);
  int64_t leading = llvm::product_of(shape.drop_back(std::min(within, shape.size())));

  if (leading == 1)
    return Operands();
  return leading == rows ? std::optional(Operands{0}) : std::nullopt;
}

std::optional<RowWise::Operands> RowWise::operandsOfMatmul(MatmulOp op) const {
  if (op.getType().getRank() != 2 || rowAxesOf(op) != 1 || op.getTransposeLhs() ||
      depends.onBatch(op.getRhs()))
    return std::nullopt;
  bool addsRows = op.getAddend() && op.getAddend().getType() == op.getType();
  return addsRows ? Operands{0, 2} : Operands{0};
}

std::optional<RowWise::Operands> RowWise::operandsWithRows(Operation *op) const {
  int64_t axes = op->getNumResults() > 0 ? rowAxesOf(op->getResult(0)) : 0;
  if (axes == 0)
    return std::nullopt;

  using Rule = std::optional<Operands>;
  auto first = [](unsigned count, bool holds = true) -> Rule {
    return holds ? Rule(llvm::to_vector_of<unsigned>(llvm::seq(count))) : std::nullopt;
  };
  auto all = [&](bool holds = true) { return first(op->getNumOperands(), holds); };
  auto isWithinRow = [&](uint64_t axis) {
    return std::cmp_greater_equal(axis, axes) &&
           llvm::all_of(op->getOperands(), [&](Value input) { return rowAxesOf(input) == axes; });
  };

  return TypeSwitch<Operation *, Rule>(op)
      .Case<SigmoidOp, RelaxOp, StopGradientOp>([&](auto) { return all(); })
      .Case<SliceOp, ConcatOp, ReduceOp, IotaOp>(
          [&](auto along) { return all(isWithinRow(along.getAxis())); })
      .Case<SoftmaxOp, TopKOp>(
          [&](auto) { return all(isWithinRow(typeOf(op->getResult(0)).getRank() - 1)); })
      .Case<DropoutOp, NoiseOp>([&](auto random) {
        return first(op->getNumOperands() - 1, shapeOf(random.getKeys())[0] == keyRows);
      })
      .Case([&](ReshapeOp reshape) { return all(rowAxesOf(reshape.getInput()) > 0); })
      .Case([&](TransposeOp transpose) {
        return all(llvm::equal(transpose.getPermutation().take_front(axes), llvm::seq(axes)));
      })
      .Case([&](GatherOp gather) {
        bool holds = rowAxesOf(gather.getIndices()) > 0 && !depends.onBatch(gather.getTable());
        return holds ? Rule(Operands{1}) : std::nullopt;
      })
      .Case([&](BroadcastOp broadcast) { return operandsOfBroadcast(broadcast); })
      .Case([&](MatmulOp matmul) { return operandsOfMatmul(matmul); })
      .Case([&](MixtureOp) { return first(3, axes == 1); })
      .Default([&](Operation *) { return all(isElementwise(op) || splatOf(op->getResult(0))); });
}

Value RowWise::Part::of(Value value) {
  if (Value known = parts.lookup(value))
    return known;

  // What no batch changes, such as a bias for every row, is made anew at this height.
  Operation *op = value.getDefiningOp();
  if (op && !rowWise.depends.onBatch(value) && rowWise.holdsFor(op))
    run(op);
  else
    set(value, cut(value));
  return parts.at(value);
}

void RowWise::Part::run(Operation *op) {
  SmallVector<Value> operands(op->getOperands());
  for (unsigned index : rowWise.operandsWithRows(op).value_or(Operands()))
    operands[index] = of(operands[index]);

  b.setLoc(op->getLoc());
  Value result = op->getResult(0);
  SmallVector<int64_t> shape = rowWise.partShape(result, height);
  if (auto constant = dyn_cast<arith::ConstantOp>(op)) {
    auto splat = cast<SplatElementsAttr>(constant.getValue());
    return set(result,
               arith::ConstantOp::create(b, splat.resizeSplat(typeOf(result).clone(shape))));
  }

  if (Value keys = keysOf(op)) {
    operands.back() = keysFor(keys, rowWise.widthOf(result));
  } else if (isa<BroadcastOp>(op) && operands[0] != op->getOperand(0)) {
    // Axes are matched from the last, so the input needs as many row axes as the result.
    SmallVector<int64_t> aligned(shape);
    ArrayRef<int64_t> within =
        shapeOf(op->getOperand(0)).take_back(shape.size() - rowWise.rowAxesOf(result));
    llvm::copy(within, aligned.end() - within.size());
    operands[0] = b.reshape(operands[0], aligned);
  } else if (isa<MixtureOp>(op)) {
    // `graph-expand-experts` wants each mixture to read its stacks itself.
    for (Value &stack : MutableArrayRef(operands).slice(3, 2))
      stack = b.clone(*stack.getDefiningOp())->getResult(0);
  }

  Operation *copy = b.clone(*op);
  copy->setOperands(operands);
  for (auto [whole, part] : llvm::zip_equal(op->getResults(), copy->getResults())) {
    part.setType(typeOf(whole).clone(rowWise.partShape(whole, height)));
    set(whole, part);
  }
}
