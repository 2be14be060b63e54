// Evaluates a tensor element by element, keeping only the axes along which it changes.

#include "dialects/graph/Evaluator.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace zerocc::graph;

using Shape = SmallVector<int64_t>;
using Indices = ArrayRef<int64_t>;
using Operands = ArrayRef<const Table *>;
using Result = std::optional<Table>;

constexpr int64_t kMostElements = int64_t{1} << 24;
constexpr int kDeepest = 512;

double Table::at(Indices indices) const {
  int64_t offset = 0;
  for (auto [length, index] : llvm::zip_equal(shape, indices.take_back(shape.size())))
    offset = length == 1 ? offset : offset * length + index;
  return elements[offset];
}

static Result tabulate(const Shape &shape, function_ref<double(Indices)> element) {
  if (computeProduct(shape) > kMostElements)
    return {};
  Table table{shape, std::vector<double>(computeProduct(shape))};
  Shape indices(shape.size());
  for (double &number : table.elements) {
    number = element(indices);
    for (size_t axis = shape.size(); axis-- > 0; indices[axis] = 0)
      if (++indices[axis] < shape[axis])
        break;
  }
  return table;
}

static void dropConstantAxes(Table &table) {
  for (size_t axis = 0; axis < table.shape.size(); ++axis) {
    int64_t length = table.shape[axis];
    int64_t stride = ShapedType::getNumElements(ArrayRef(table.shape).drop_front(axis + 1));
    auto isAsBefore = [&](int64_t at) {
      return at / stride % length == 0 || table.elements[at] == table.elements[at - stride];
    };
    if (length == 1 || !llvm::all_of(llvm::seq<int64_t>(table.elements.size()), isAsBefore))
      continue;
    Shape shape = table.shape;
    shape[axis] = 1;
    table = *tabulate(shape, [&](Indices indices) { return table.at(indices); });
  }
}

static Shape commonShape(Operands tables) {
  Shape shape = tables[0]->shape;
  for (const Table *table : tables)
    for (auto [common, own] : llvm::zip_equal(shape, table->shape))
      common = std::max(common, own);
  return shape;
}

using Arithmetic = std::function<double(ArrayRef<double>)>;

static Arithmetic arithmeticOf(Operation *op) {
  using X = ArrayRef<double>;
  bool onBits = elementTypeOf(op->getResult(0)).isInteger(1);
  auto logic = [&](const Arithmetic &rule) { return onBits ? rule : nullptr; };
  return TypeSwitch<Operation *, Arithmetic>(op)
      .Case<arith::AddIOp, arith::AddFOp>([](auto) { return [](X x) { return x[0] + x[1]; }; })
      .Case<arith::SubIOp, arith::SubFOp>([](auto) { return [](X x) { return x[0] - x[1]; }; })
      .Case<arith::MulIOp, arith::MulFOp>([](auto) { return [](X x) { return x[0] * x[1]; }; })
      .Case([](arith::NegFOp) { return [](X x) { return -x[0]; }; })
      .Case([](arith::SelectOp) { return [](X x) { return x[0] != 0 ? x[1] : x[2]; }; })
      .Case([&](arith::AndIOp) { return logic([](X x) { return x[0] != 0 && x[1] != 0; }); })
      .Case([&](arith::OrIOp) { return logic([](X x) { return x[0] != 0 || x[1] != 0; }); })
      .Case([&](arith::XOrIOp) { return logic([](X x) { return x[0] != x[1]; }); })
      .Case<arith::ExtUIOp, arith::UIToFPOp, arith::SIToFPOp, StopGradientOp>(
          [](auto) { return [](X x) { return x[0]; }; })
      .Case([](arith::FPToSIOp) { return [](X x) { return std::trunc(x[0]); }; })
      .Case([](arith::CmpFOp compare) {
        return [predicate = compare.getPredicate()](X x) {
          return arith::applyCmpPredicate(predicate, APFloat(x[0]), APFloat(x[1]));
        };
      })
      .Case([](arith::CmpIOp compare) {
        return [predicate = compare.getPredicate()](X x) {
          return arith::applyCmpPredicate(predicate, llvm::APIntOps::RoundDoubleToAPInt(x[0], 32),
                                          llvm::APIntOps::RoundDoubleToAPInt(x[1], 32));
        };
      })
      .Default([](Operation *) { return nullptr; });
}

static Result ofArithmetic(Operation *op, Operands operands) {
  Arithmetic arithmetic = arithmeticOf(op);
  if (!arithmetic)
    return {};
  SmallVector<double, 3> numbers(operands.size());
  return tabulate(commonShape(operands), [&](Indices indices) {
    for (auto [number, operand] : llvm::zip_equal(numbers, operands))
      number = operand->at(indices);
    return arithmetic(numbers);
  });
}

static Result ofConstant(Attribute value) {
  auto dense = dyn_cast<DenseElementsAttr>(value);
  if (!dense)
    return {};
  Shape shape(dense.getType().getShape());
  if (dense.isSplat())
    shape.assign(shape.size(), 1);
  size_t next = 0;
  return tabulate(shape, [&](Indices) {
    if (isa<FloatType>(dense.getElementType()))
      return dense.getValues<APFloat>()[next++].convertToDouble();
    return dense.getValues<APInt>()[next++].roundToDouble(!dense.getElementType().isInteger(1));
  });
}

static Result ofReshape(ReshapeOp op, const Table &input) {
  Indices from = shapeOf(op.getInput()), to = shapeOf(op);
  auto isLong = [](int64_t length) { return length > 1; };
  if (input.elements.size() == 1)
    return Table{Shape(to.size(), 1), input.elements};
  if (!llvm::equal(llvm::make_filter_range(from, isLong), llvm::make_filter_range(to, isLong))) {
    Result whole = tabulate(Shape(from), [&](Indices indices) { return input.at(indices); });
    return whole ? Table{Shape(to), std::move(whole->elements)} : Result();
  }
  Shape shape(to);
  size_t axis = 0;
  for (int64_t &length : llvm::make_filter_range(shape, isLong)) {
    while (from[axis] == 1)
      ++axis;
    length = input.shape[axis++];
  }
  return Table{shape, input.elements};
}

static Result ofSlice(SliceOp op, const Table &input) {
  Shape shape = input.shape;
  shape[op.getAxis()] = std::min(shape[op.getAxis()], shapeOf(op)[op.getAxis()]);
  return tabulate(shape, [&](Indices indices) {
    Shape source(indices);
    source[op.getAxis()] += op.getStart();
    return input.at(source);
  });
}

static Result ofConcat(ConcatOp op, Operands inputs) {
  size_t axis = op.getAxis();
  Shape shape = commonShape(inputs);
  shape[axis] = shapeOf(op)[axis];
  return tabulate(shape, [&](Indices indices) {
    Shape source(indices);
    size_t part = 0;
    for (; source[axis] >= shapeOf(op.getOperand(part))[axis]; ++part)
      source[axis] -= shapeOf(op.getOperand(part))[axis];
    return inputs[part]->at(source);
  });
}

static Result ofGather(GatherOp op, const Table &table, const Table &rows) {
  Shape shape = rows.shape;
  shape.push_back(table.shape[1]);
  auto count = static_cast<double>(shapeOf(op.getTable())[0]);
  return tabulate(shape, [&](Indices indices) {
    double row = rows.at(indices.drop_back());
    return row >= 0 && row < count ? table.at({static_cast<int64_t>(row), indices.back()}) : 0;
  });
}

static Result compute(Operation *op, Operands operands) {
  Shape ones(typeOf(op->getResult(0)).getRank(), 1);
  return TypeSwitch<Operation *, Result>(op)
      .Case<arith::ConstantOp, ConstantOp>([](auto table) { return ofConstant(table.getValue()); })
      .Case([&](IotaOp iota) {
        ones[iota.getAxis()] = shapeOf(iota)[iota.getAxis()];
        return tabulate(ones, [&](Indices indices) { return indices[iota.getAxis()]; });
      })
      .Case([&](BroadcastOp) {
        llvm::copy(operands[0]->shape, ones.end() - operands[0]->shape.size());
        return Table{ones, operands[0]->elements};
      })
      .Case([&](TransposeOp transpose) {
        Shape inverse = invertPermutationVector(transpose.getPermutation());
        return tabulate(
            applyPermutation(operands[0]->shape, transpose.getPermutation()),
            [&](Indices indices) { return operands[0]->at(applyPermutation(indices, inverse)); });
      })
      .Case([&](ReshapeOp reshape) { return ofReshape(reshape, *operands[0]); })
      .Case([&](SliceOp slice) { return ofSlice(slice, *operands[0]); })
      .Case([&](ConcatOp concat) { return ofConcat(concat, operands); })
      .Case([&](GatherOp gather) { return ofGather(gather, *operands[0], *operands[1]); })
      .Default([&](Operation *) { return ofArithmetic(op, operands); });
}

const Table *Evaluator::evaluate(Value tensor, int depth) {
  auto [entry, isNew] = known.try_emplace(tensor.getAsOpaquePointer());
  Result &result = entry->second;
  Operation *op = tensor.getDefiningOp();
  if (isNew && op && depth < kDeepest) {
    SmallVector<const Table *> operands;
    for (Value operand : op->getOperands())
      if (!operands.emplace_back(evaluate(operand, depth + 1)))
        return nullptr;
    result = compute(op, operands);
    if (result)
      dropConstantAxes(*result);
  }
  return result ? &*result : nullptr;
}
