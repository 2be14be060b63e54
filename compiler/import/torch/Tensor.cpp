// Builds the graph ops behind each tensor primitive.

#include "compiler/import/torch/Scope.h"
#include "dialects/graph/Evaluator.h"
#include "runtime/base/Error.h"
#include "runtime/formats/Archive.h"

#include "mlir/Dialect/Traits.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

#include <fmt/format.h>

using namespace mlir;
using namespace zerocc::graph;

namespace zerocc::torch {

static Scope *currentScope = nullptr;

Scope::Scope(Block &block, Value rowKeys)
    : TensorBuilder(rowKeys.getLoc(), &block, block.end()), rowKeys(rowKeys) {
  currentScope = this;
}

Scope::~Scope() { currentScope = nullptr; }
Scope &Scope::current() { return *currentScope; }

RankedTensorType Scope::typeFor(const torch::Shape &shape, Kind kind) {
  if (elementsOf(shape) == 0)
    fail("an operand has no elements; leave the operation out for such a tensor");
  Type element =
      kind == Kind::Float ? Type(getF32Type()) : Type(getIntegerType(kind == Kind::Bool ? 1 : 32));
  return RankedTensorType::get(shape.empty() ? torch::Shape{1} : shape, element);
}

static bool isTooWide(const Tensor &tensor) {
  return tensor.isConstant() && tensor.kind == Kind::Integer &&
         (tensor.number < INT32_MIN || tensor.number > INT32_MAX);
}

Value Scope::valueOf(const Tensor &tensor) {
  if (!tensor.isConstant())
    return Value::getFromOpaquePointer(tensor.value);
  if (isTooWide(tensor))
    fail("it needs the integer {:.0f}, which is past the 32 bits that zerocc computes in; use a "
         "smaller one, or compute the result beforehand and put it in the data",
         tensor.number);
  return splat(typeFor(tensor.shape, tensor.kind), tensor.number);
}

Tensor Scope::tensorOf(Value value, const torch::Shape &shape) {
  Type element = elementTypeOf(value);
  Tensor tensor = element.isFloat()      ? Tensor(0.0)
                  : element.isInteger(1) ? Tensor(false)
                                         : Tensor(0);
  tensor.shape = shape;
  if (std::optional<double> number = splatOf(value))
    tensor.number = *number;
  else
    tensor.value = value.getAsOpaquePointer();
  return tensor;
}

Value Scope::keysFor(const torch::Shape &shape) {
  bool hasRows = !shape.empty() && shape[0] % shapeOf(rowKeys)[0] == 0;
  return hasRows ? rowKeys : slice(rowKeys, 0, 0, 1);
}

Check Scope::describe(Value tensor, Interval allowed, std::string_view problem) const {
  return {tensor, allowed, {}, fmt::format("{} {}\n  at {}", operatorName, problem, place)};
}

void Scope::expect(Value tensor, Interval allowed, std::string_view problem) {
  checks.push_back(describe(tensor, allowed, problem));
}

static void setKeptAxes(Value lookup, const KeptAxes &axes) {
  SmallVector<int64_t> numbers;
  for (KeptAxis axis : axes)
    numbers.append({axis.length, axis.tableStride, axis.indexStride});
  lookup.getDefiningOp()->setAttr(Scope::kKeptAxesAttr,
                                  DenseI64ArrayAttr::get(lookup.getContext(), numbers));
}

KeptAxes Scope::keptAxesOf(Operation *lookup) {
  auto stored = lookup->getAttrOfType<DenseI64ArrayAttr>(kKeptAxesAttr);
  ArrayRef<int64_t> numbers = stored ? stored.asArrayRef() : ArrayRef<int64_t>();
  KeptAxes axes;
  for (; !numbers.empty(); numbers = numbers.drop_front(3))
    axes.push_back({numbers[0], numbers[1], numbers[2]});
  return axes;
}

static Scope &builder() { return Scope::current(); }
static Value valueOf(const Tensor &tensor) { return builder().valueOf(tensor); }
static Value floatsOf(const Tensor &tensor) { return valueOf(cast(tensor, Kind::Float)); }
static Tensor tensorOf(Value value) { return Scope::tensorOf(value, shapeOf(value).vec()); }

static Tensor reshaped(Tensor constant, Shape shape) {
  elementsOf(shape);
  constant.shape = std::move(shape);
  return constant;
}

int64_t elementsOf(const Shape &shape) {
  double bound = 1;
  for (int64_t size : shape) {
    require(size >= 0);
    bound *= static_cast<double>(std::max<int64_t>(size, 1));
  }
  if (bound > int64_t{1} << runtime::kMostElementsLog2 ||
      std::ssize(shape) > 2 * runtime::kMostAxes)
    fail("it needs a tensor past the limit of 2^{} elements; make it smaller",
         runtime::kMostElementsLog2);
  return llvm::product_of(shape);
}

Shape commonShape(const Shape &first, const Shape &second) {
  SmallVector<int64_t> common;
  require(OpTrait::util::getBroadcastedShape(first, second, common));
  return {common.begin(), common.end()};
}

int64_t Tensor::elements() const { return elementsOf(shape); }

int64_t Tensor::axis(int64_t given) const {
  int64_t axes = std::max<int64_t>(rank(), 1);
  require(given >= -axes && given < axes);
  return given < 0 ? given + axes : given;
}

//===--- Sources ---===//

Tensor iota(const Shape &shape, int64_t axis) {
  Tensor zeros = reshaped(0, shape);
  if (zeros.elements() == 0 || zeros.size(axis) == 1)
    return zeros;
  return tensorOf(builder().iota(shape, zeros.axis(axis)));
}

Tensor table(const Shape &shape, Kind kind, const std::vector<double> &elements) {
  require(elementsOf(shape) == std::ssize(elements));
  if (llvm::all_equal(elements))
    return reshaped(cast(elements.empty() ? 0 : elements[0], kind), shape);
  RankedTensorType type = builder().typeFor(shape, std::max(kind, Kind::Integer));
  auto as = [&](auto convert) {
    return DenseElementsAttr::get(type, ArrayRef(llvm::map_to_vector<0>(elements, convert)));
  };
  DenseElementsAttr dense = kind == Kind::Float
                                ? as([](double number) { return static_cast<float>(number); })
                                : as([](double number) { return static_cast<int32_t>(number); });
  return cast(tensorOf(ConstantOp::create(builder(), type, dense)), kind);
}

Tensor uniform(const Shape &shape) {
  Scope &b = builder();
  Value keys = b.keysFor(shape);
  RankedTensorType type = b.typeFor({}, Kind::Integer);
  Value salt = ConstantOp::create(b, type, DenseElementsAttr::get(type, b.freshSalt()));
  return Scope::tensorOf(RandomOp::create(b, b.typeFor(shape, Kind::Float), keys, salt), shape);
}

//===--- Element by element ---===//

static Tensor applyOp(std::string_view op, const Tensors &operands, Kind resultKind,
                      ArrayRef<NamedAttribute> attributes = {}) {
  Shape shape;
  for (const Tensor &operand : operands)
    shape = commonShape(shape, operand.shape);
  auto values = llvm::map_to_vector(operands, [&](auto &x) { return valueOf(expand(x, shape)); });
  Scope &b = builder();
  Operation *created = b.OpBuilder::create(b.getLoc(), b.getStringAttr(op), values,
                                           b.typeFor(shape, resultKind), attributes);
  return Scope::tensorOf(created->getResult(0), shape);
}

Tensor cast(const Tensor &x, Kind kind) {
  if (x.kind == kind)
    return x;
  if (x.isConstant()) {
    Tensor converted = x;
    converted.kind = kind;
    if (kind == Kind::Bool)
      converted.number = x.number != 0;
    else if (kind == Kind::Integer)
      converted.number = std::isnan(x.number) ? 0 : std::trunc(x.number);
    return converted;
  }
  if (kind == Kind::Bool)
    return compare(Comparison::Unequal, x, 0);
  if (kind == Kind::Float)
    return applyOp(x.kind == Kind::Bool ? "arith.uitofp" : "arith.sitofp", {x}, kind);
  return applyOp(x.kind == Kind::Bool ? "arith.extui" : "arith.fptosi", {x}, kind);
}

Tensor roundTo(const Tensor &x, std::string_view typeName) {
  Scope &b = builder();
  if ((typeName != "F16" && typeName != "BF16") || b.storedTypes.contains(typeName))
    return x;
  Value narrow = b.convert(floatsOf(x), typeName == "F16" ? b.getF16Type() : b.getBF16Type());
  return Scope::tensorOf(b.convert(narrow, b.getF32Type()), x.shape);
}

Tensor detach(const Tensor &x) {
  return x.kind != Kind::Float || x.isConstant() ? x : onFloats("graph.stop_gradient", {x});
}

Tensor onFloats(std::string_view op, const Tensors &operands) {
  Tensors floats;
  for (const Tensor &operand : operands)
    floats.push_back(cast(operand, Kind::Float));
  Tensor result = applyOp(op, floats, Kind::Float);
  if (op == "arith.divf" && floats.at(1).rank() == 0 && !floats[1].isConstant())
    if (Operation *division = builder().valueOf(result).getDefiningOp())
      division->setAttr(Scope::kScalarDivisorAttr, builder().getUnitAttr());
  return result;
}

Tensor arithmetic(std::string_view forFloats, std::string_view forIntegers, const Tensor &x,
                  const Tensor &y) {
  Kind kind = std::max({x.kind, y.kind, Kind::Integer});
  return applyOp(kind == Kind::Float ? forFloats : forIntegers, {cast(x, kind), cast(y, kind)},
                 kind);
}

Tensor bitwise(std::string_view op, const Tensor &x, const Tensor &y) {
  Kind kind = std::max(x.kind, y.kind);
  require(kind != Kind::Float);
  return applyOp(op, {cast(x, kind), cast(y, kind)}, kind);
}

Tensor compare(Comparison comparison, const Tensor &x, const Tensor &y) {
  using F = arith::CmpFPredicate;
  using I = arith::CmpIPredicate;
  constexpr std::pair<F, I> kPredicates[] = {
      {F::OEQ, I::eq}, {F::UNE, I::ne}, {F::OLT, I::slt}, {F::OLE, I::sle}};
  auto [forFloats, forIntegers] = kPredicates[static_cast<size_t>(comparison)];
  Kind kind = std::max({x.kind, y.kind, Kind::Integer});
  bool onFloats = kind == Kind::Float;

  // A bound such as `torch.iinfo(torch.int64).max` is on the same side of every integer as of 0.
  if (!onFloats && (isTooWide(x) || isTooWide(y))) {
    bool holds = arith::applyCmpPredicate(forFloats, APFloat(x.number), APFloat(y.number));
    return reshaped(holds, commonShape(x.shape, y.shape));
  }

  Attribute predicate = builder().getI64IntegerAttr(onFloats ? static_cast<int64_t>(forFloats)
                                                             : static_cast<int64_t>(forIntegers));
  return applyOp(onFloats ? "arith.cmpf" : "arith.cmpi", {cast(x, kind), cast(y, kind)}, Kind::Bool,
                 NamedAttribute("predicate", predicate));
}

Tensor where(const Tensor &condition, const Tensor &ifTrue, const Tensor &ifFalse) {
  Kind kind = std::max(ifTrue.kind, ifFalse.kind);
  // Such a bound may then be a choice that is never taken.
  if (condition.isConstant() && (isTooWide(ifTrue) || isTooWide(ifFalse)))
    return expand(cast(condition.number != 0 ? ifTrue : ifFalse, kind),
                  commonShape(condition.shape, commonShape(ifTrue.shape, ifFalse.shape)));
  return applyOp("arith.select",
                 {cast(condition, Kind::Bool), cast(ifTrue, kind), cast(ifFalse, kind)}, kind);
}

Tensor dropout(const Tensor &x, double rate) {
  require(rate >= 0 && rate <= 1);
  if (rate == 0)
    return x;
  if (static_cast<float>(rate) == 1)
    return onFloats("arith.mulf", {x, 0.0});
  Value input = floatsOf(x);
  Value dropped = builder().dropout(input, builder().keysFor(x.shape), static_cast<float>(rate));
  // Until `graph-autodiff` gives the final salts, this keeps two of one tensor from being merged.
  if (auto op = dropped.getDefiningOp<DropoutOp>())
    op.setSalt(builder().freshSalt());
  return Scope::tensorOf(dropped, x.shape);
}

//===--- Moving elements ---===//

Tensor expand(const Tensor &x, const Shape &shape) {
  require(commonShape(x.shape, shape) == shape);
  if (x.isConstant() || elementsOf(shape) == 0)
    return reshaped(cast(x.number, x.kind), shape);
  return Scope::tensorOf(
      builder().broadcast(valueOf(x), builder().typeFor(shape, x.kind).getShape()), shape);
}

Tensor reshape(const Tensor &x, const Shape &shape) {
  require(x.elements() == elementsOf(shape));
  if (x.isConstant())
    return reshaped(x, shape);
  return Scope::tensorOf(builder().reshape(valueOf(x), builder().typeFor(shape, x.kind).getShape()),
                         shape);
}

Tensor permute(const Tensor &x, Shape order) {
  for (int64_t &axis : order)
    axis = x.axis(axis);
  require(std::ssize(order) == x.rank() && isPermutationVector(order));
  if (x.isConstant() || x.rank() < 2)
    return reshaped(x, ArrayRef<int64_t>(applyPermutation(ArrayRef(x.shape), order)));
  return tensorOf(builder().transpose(valueOf(x), order));
}

Tensor slice(const Tensor &x, int64_t axis, int64_t start, int64_t length) {
  require(x.rank() > 0 && start >= 0 && length >= 0 && length <= x.size(axis) - start);
  Shape shape = x.shape;
  shape[x.axis(axis)] = length;
  if (x.isConstant() || length == 0)
    return reshaped(cast(x.number, x.kind), shape);
  return tensorOf(builder().slice(valueOf(x), x.axis(axis), start, length));
}

Tensor concat(const Tensors &parts, int64_t axis) {
  auto filled = llvm::filter_to_vector<4>(parts, [](auto &part) { return part.elements() > 0; });
  require(!filled.empty() && filled[0].rank() > 0);
  Kind kind = std::ranges::max(filled, {}, &Tensor::kind).kind;
  axis = filled[0].axis(axis);
  SmallVector<Value> values;
  Shape shape = filled[0].shape;
  for (const Tensor &part : filled) {
    shape[axis] = part.size(axis);
    require(part.shape == shape);
    values.push_back(valueOf(cast(part, kind)));
  }
  return tensorOf(builder().concat(values, axis));
}

/// Returns the indices, and the shape of the rows that they name.
static std::pair<Value, Shape> checkLookup(const Tensor &matrix, const Tensor &indices) {
  require(matrix.rank() == 2 && indices.kind == Kind::Integer);
  if (std::max(matrix.size(0), indices.elements()) > INT32_MAX)
    fail("it picks among more than 2^31 places; export with a smaller micro-batch");
  Shape shape = indices.shape;
  shape.push_back(matrix.size(1));
  elementsOf(shape);
  return {valueOf(indices), shape};
}

std::optional<int64_t> countingAxis(const Tensor &indices) {
  Evaluator evaluator;
  const Table *table = indices.isConstant() ? nullptr : evaluator.evaluate(valueOf(indices));
  if (table == nullptr || table->elements.size() < 2)
    return {};
  const auto *axis = llvm::find(table->shape, std::ssize(table->elements));
  if (axis == table->shape.end() ||
      !llvm::equal(table->elements, llvm::seq<int32_t>(static_cast<int32_t>(*axis))))
    return {};
  return axis - table->shape.begin();
}

Tensor gatherRows(const Tensor &matrix, const Tensor &indices, const KeptAxes &kept,
                  std::optional<int64_t> frozenRow) {
  auto [rows, shape] = checkLookup(matrix, indices);
  Value source = valueOf(cast(matrix, std::max(matrix.kind, Kind::Integer)));
  Value picked = builder().gather(source, rows, frozenRow);
  setKeptAxes(picked, kept);
  return cast(reshape(tensorOf(picked), shape), matrix.kind);
}

Tensor gatherWindows(const Tensor &matrix, const Tensor &indices, const Tensor &readers,
                     int64_t images) {
  auto [rows, shape] = checkLookup(matrix, indices);
  require(indices.rank() > 0 && readers.rank() == 2 && readers.size(0) == matrix.size(0));
  require(images > 0 && matrix.size(0) >= images && indices.elements() >= images);
  Value source = floatsOf(matrix);
  Value picked = WindowsOp::create(builder(), builder().typeFor(shape, Kind::Float), source, rows,
                                   valueOf(readers));
  setKeptAxes(picked, {{images, matrix.size(0) / images, indices.elements() / images}});
  return tensorOf(picked);
}

Tensor addToRows(const Tensor &matrix, const Tensor &indices, const Tensor &updates,
                 const KeptAxes &kept) {
  Tensor list = reshape(indices, {indices.elements()});
  auto [rows, shape] = checkLookup(matrix, list);
  Value source = floatsOf(matrix);
  Value sums = ScatterAddOp::create(builder(), source.getType(), source, rows,
                                    floatsOf(reshape(updates, shape)));
  setKeptAxes(sums, kept);
  return tensorOf(sums);
}

void expectIndices(const Tensor &indices, int64_t least, int64_t most,
                   std::optional<int64_t> ignored) {
  require(indices.kind == Kind::Integer);
  if (indices.elements() == 0)
    return;
  Check check = builder().describe(
      valueOf(indices), {static_cast<double>(least), static_cast<double>(most)},
      fmt::format("gets an index outside {} to {}; correct the data, or how the model computes it",
                  least, most));
  check.exempt = ignored;
  builder().indexChecks.push_back(std::move(check));
}

//===--- Combining elements ---===//

static Tensor reduceAlong(Reduction kind, const Tensor &x, int64_t axis) {
  Value reduced = builder().reduce(kind, floatsOf(x), x.axis(axis));
  return x.rank() == 0 ? Scope::tensorOf(reduced, {}) : tensorOf(reduced);
}

Tensor sumAlong(const Tensor &x, int64_t axis) { return reduceAlong(Reduction::Sum, x, axis); }
Tensor maxAlong(const Tensor &x, int64_t axis) { return reduceAlong(Reduction::Max, x, axis); }
Tensor softmaxOfRows(const Tensor &x) { return onFloats("graph.softmax", {x}); }

/// A matmul swaps an operand's last two axes for free.
static std::pair<Value, bool> operandOf(const Tensor &matrices) {
  Value value = floatsOf(matrices);
  auto transpose = value.getDefiningOp<TransposeOp>();
  if (!transpose || transpose.getPermutation().end()[-2] != matrices.rank() - 1)
    return {value, false};
  auto swapped = llvm::to_vector(llvm::seq(matrices.rank()));
  std::swap(swapped.back(), swapped.end()[-2]);
  return {builder().transpose(value, swapped), true};
}

Tensor product(const Tensor &x, const Tensor &y) {
  require(x.rank() >= 2 && x.rank() == y.rank() && x.size(-1) == y.size(-2) &&
          ArrayRef(x.shape).drop_back(2) == ArrayRef(y.shape).drop_back(2));
  Shape shape = x.shape;
  shape.back() = y.size(-1);
  elementsOf(shape);
  auto [lhs, transposeLhs] = operandOf(x);
  auto [rhs, transposeRhs] = operandOf(y);
  return tensorOf(builder().matmul(lhs, rhs, {transposeLhs, transposeRhs}));
}

Tensor crossEntropy(const Tensor &logits, const Tensor &targets) {
  require(logits.rank() == 2 && targets.kind == Kind::Integer &&
          targets.shape == Shape{logits.size(0)});
  Value rows = floatsOf(logits);
  return Scope::tensorOf(CrossEntropyOp::create(builder(), rows, valueOf(targets)).getSum(), {});
}

} // namespace zerocc::torch
