// The verifiers of the `graph` ops. Each checks the constraints that its op's description numbers.
// A library call has none here: the definition of its kernel checks it.

#include "dialects/graph/TensorBuilder.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace zerocc::graph;

using Shape = SmallVector<int64_t>;

static bool differOnlyAlong(Value lhs, Value rhs, uint64_t axis) {
  Shape shape(shapeOf(lhs));
  if (axis >= shape.size() || shape.size() != shapeOf(rhs).size())
    return false;
  shape[axis] = shapeOf(rhs)[axis];
  return shapeOf(rhs).equals(shape);
}

static LogicalResult verifyKeys(Operation *op, Value keys, Value tensor) {
  ArrayRef<int64_t> shape = shapeOf(keys);
  if (shape.size() != 2 || shape[1] != 2 || shapeOf(tensor)[0] % shape[0] != 0)
    return op->emitOpError("needs keys of rows x 2, where rows divides the leading axis");
  return success();
}

static LogicalResult verifyRate(Operation *op, const APFloat &rate) {
  if (float value = rate.convertToFloat(); value >= 0 && value < 1)
    return success();
  return op->emitOpError("needs a dropout rate in [0, 1)");
}

static LogicalResult verifyLookup(Operation *op, Value table, Value indices, Value rows) {
  Shape expected(shapeOf(indices));
  expected.push_back(shapeOf(table).back());
  if (shapeOf(table).size() != 2 || !shapeOf(rows).equals(expected))
    return op->emitOpError("needs a matrix, and one row of its width for each index");
  return success();
}

static LogicalResult verifyTargets(Operation *op, Value rows, Value targets) {
  if (shapeOf(rows).size() != 2 || shapeOf(rows)[0] != typeOf(targets).getNumElements())
    return op->emitOpError("needs a matrix with a row for each target");
  return success();
}

LogicalResult ConstantOp::verify() {
  if (!isa<DenseElementsAttr>(getValue()))
    return emitOpError("needs its elements written out, as dense<...>");
  return success();
}

LogicalResult IotaOp::verify() {
  if (getAxis() >= getType().getShape().size())
    return emitOpError("names an axis that the result lacks");
  return success();
}

LogicalResult RandomOp::verify() {
  if (getSalt().getType().getNumElements() != 1)
    return emitOpError("needs a salt of one element");
  return verifyKeys(*this, getKeys(), getResult());
}

LogicalResult BroadcastOp::verify() {
  ArrayRef<int64_t> from = shapeOf(getInput()), to = getType().getShape();
  auto fits = [](int64_t before, int64_t after) { return before == 1 || before == after; };
  if (from.size() > to.size() || !llvm::equal(from, to.take_back(from.size()), fits))
    return emitOpError("can only add leading axes and repeat axes of size 1");
  return success();
}

LogicalResult ReshapeOp::verify() {
  if (getInput().getType().getNumElements() != getType().getNumElements())
    return emitOpError("changes the number of elements");
  return success();
}

LogicalResult TransposeOp::verify() {
  ArrayRef<int64_t> shape = shapeOf(getInput()), permutation = getPermutation();
  auto axes = llvm::seq<int64_t>(shape.size());
  if (!std::is_permutation(permutation.begin(), permutation.end(), axes.begin(), axes.end()))
    return emitOpError("must name each axis once");
  if (!getType().getShape().equals(applyPermutation(shape, permutation)))
    return emitOpError("does not give the permuted shape");
  return success();
}

LogicalResult SliceOp::verify() {
  if (!differOnlyAlong(getInput(), getResult(), getAxis()))
    return emitOpError("may change the shape only along its axis");
  int64_t start = getStart();
  if (start < 0 || start > shapeOf(getInput())[getAxis()] - getType().getDimSize(getAxis()))
    return emitOpError("reaches outside its input");
  return success();
}

LogicalResult ConcatOp::verify() {
  int64_t length = 0;
  for (Value input : getInputs()) {
    if (!differOnlyAlong(input, getResult(), getAxis()))
      return emitOpError("may change the shape only along its axis");
    length += shapeOf(input)[getAxis()];
  }
  if (length != getType().getDimSize(getAxis()))
    return emitOpError("has inputs whose lengths add up to ") << length << ", not the result's";
  return success();
}

LogicalResult SplitOp::verify() {
  int64_t rows = 0;
  for (Value tile : getTiles()) {
    rows += shapeOf(tile)[0];
    if (elementTypeOf(tile) != elementTypeOf(getInput()) ||
        shapeOf(tile).drop_front() != shapeOf(getInput()).drop_front())
      return emitOpError("has a tile that differs from its input in more than its first axis");
  }
  if (rows != shapeOf(getInput())[0])
    return emitOpError("has tiles that do not add up to its input");
  return success();
}

LogicalResult GatherOp::verify() {
  return verifyLookup(*this, getTable(), getIndices(), getResult());
}

LogicalResult WindowsOp::verify() {
  ArrayRef<int64_t> readers = shapeOf(getReaders());
  if (readers.size() != 2 || readers[0] != shapeOf(getTable())[0])
    return emitOpError("needs a row of readers for each row of the table");
  return verifyLookup(*this, getTable(), getIndices(), getResult());
}

LogicalResult GatherSumOp::verify() {
  ArrayRef<int64_t> table = shapeOf(getTable()), indices = shapeOf(getIndices());
  ArrayRef<int64_t> readers = shapeOf(getReaders());
  if (table.size() != 2 || indices.size() != 2 || readers.size() != 2 || readers[0] != table[0] ||
      getType() != withLength(getTable(), 0, indices[0]))
    return emitOpError("needs matrices: readers for each row of the table, and a sum for each of "
                       "the indices");
  return success();
}

static bool areFactorsOf(ValueRange factors, Value stack) {
  if (factors.size() != 2 || shapeOf(factors[0]).size() != 3)
    return factors.empty();
  int64_t rank = shapeOf(factors[0])[1];
  return factors[0].getType() == withLength(stack, 1, rank) &&
         factors[1].getType() == withLength(stack, 2, rank);
}

LogicalResult MixtureOp::verify() {
  ArrayRef<int64_t> tokens = shapeOf(getTokens()), choices = shapeOf(getChoices());
  ArrayRef<int64_t> down = shapeOf(getDown());
  if (tokens.size() != 2 || choices.size() != 2 || choices[0] != tokens[0] ||
      choices != shapeOf(getWeights()) || choices[1] > down[0])
    return emitOpError("needs as many choices as weights for each token, and no more than experts");
  if (down.size() != 3 || down[1] != tokens[1] ||
      !shapeOf(getGateUp()).equals({down[0], 2 * down[2], down[1]}))
    return emitOpError("needs stacks of E x 2I x H and E x H x I");
  if (!areFactorsOf(getGateUpFactors(), getGateUp()) || !areFactorsOf(getDownFactors(), getDown()))
    return emitOpError("needs two factors that fit their stack, or none");
  return success();
}

LogicalResult ParameterOp::verify() {
  ArrayRef<int64_t> shape = getType().getShape();
  if ((getChosen() > 0 || getParts() > 1) && shape.size() != 3)
    return emitOpError("must be a stack of matrices, to be chosen from or to have parts");

  ArrayAttr pieces = getPiecesAttr();
  bool hasMatrices = shape.size() == 2 || shape.size() == 3;
  if (pieces && (pieces.empty() || !hasMatrices || shape.take_back(2)[0] % pieces.size() != 0))
    return emitOpError("needs pieces that divide the rows of its matrices");
  return success();
}

LogicalResult ReduceOp::verify() {
  if (!differOnlyAlong(getInput(), getResult(), getAxis()) || getType().getDimSize(getAxis()) != 1)
    return emitOpError("must give the input's shape with its axis set to 1");
  return success();
}

LogicalResult DropoutOp::verify() {
  return success(succeeded(verifyKeys(*this, getKeys(), getInput())) &&
                 succeeded(verifyRate(*this, getRate())));
}

LogicalResult NoiseOp::verify() { return verifyKeys(*this, getKeys(), getInput()); }

LogicalResult CrossEntropyOp::verify() { return verifyTargets(*this, getLogits(), getTargets()); }

LogicalResult LinearCrossEntropyOp::verify() {
  ArrayRef<int64_t> weight = shapeOf(getWeight());
  if (weight.size() != 2 || weight[1] != shapeOf(getHidden()).back() ||
      (getBias() && !shapeOf(getBias()).equals({weight[0]})))
    return emitOpError("needs a weight of classes x the hidden width, and a bias of classes");
  if (getSoftcap().isNegative() || !getSoftcap().isFinite())
    return emitOpError("needs a softcap that is positive, or 0 for none");

  if (getDown() || getUp()) {
    int64_t width = getUp() ? shapeOf(getUp()).back() : 0;
    if (!getDown() || !getUp() || !shapeOf(getUp()).equals({weight[0], width}) ||
        !shapeOf(getDown()).equals({shapeOf(getHidden())[0], width}))
      return emitOpError("needs both `down` and `up`, as rows x n and classes x n");
  }
  return verifyTargets(*this, getHidden(), getTargets());
}

bool ParameterOp::isTreatedLike(ParameterOp other) {
  return getFrozen() == other.getFrozen() && getHiddenMatrix() == other.getHiddenMatrix() &&
         getStored() == other.getStored() && getSmallMoments() == other.getSmallMoments();
}

SmallVector<ParameterOp> StackOp::lookupParameters(const SymbolTable &symbols) {
  return llvm::map_to_vector(getParameters().getAsRange<FlatSymbolRefAttr>(), [&](auto name) {
    return symbols.lookup<ParameterOp>(name.getAttr());
  });
}

LogicalResult StackOp::verifySymbolUses(SymbolTableCollection &symbols) {
  SmallVector<ParameterOp> parts = lookupParameters(symbols.getSymbolTable((*this)->getParentOp()));

  int64_t rows = 0;
  auto fits = [&](ParameterOp part) {
    if (!part || !part.getStacked() || part.getType().getRank() != 2)
      return false;
    rows += part.getType().getDimSize(0);
    return part.getType().clone({getType().getDimSize(0), part.getType().getDimSize(1)}) ==
           getType();
  };
  if (!llvm::all_of(parts, fits) || rows != getType().getDimSize(0))
    return emitOpError("needs stacked matrices that make up ") << getType();

  for (auto [part, next] : llvm::zip(parts, llvm::drop_begin(parts))) {
    if (!part.isTreatedLike(next))
      return emitOpError("needs matrices that are trained alike");
    if (part.getType().getNumElements() % zerocc::kernels::kBlockElements != 0)
      return emitOpError("needs each matrix but the last to be whole blocks");
  }
  return success();
}

namespace {

/// What a read or a gradient needs to know of the stack or the parameter that it names.
struct Named {
  Named(Operation *user, FlatSymbolRefAttr name, SymbolTableCollection &symbols) {
    Operation *declaration = symbols.lookupNearestSymbolFrom(user, name);
    if (auto stack = dyn_cast_or_null<StackOp>(declaration)) {
      type = stack.getType();
      for (ParameterOp part : stack.lookupParameters(symbols.getSymbolTable(stack->getParentOp())))
        take(part);
    } else if (auto parameter = dyn_cast_or_null<ParameterOp>(declaration);
               parameter && !parameter.getStacked()) {
      type = parameter.getType();
      take(parameter);
    }
  }

  void take(ParameterOp part) {
    frozen |= part && part.getFrozen();
    stored = part ? part.getStored().value_or(Type()) : Type();
  }

  bool isStoredAs(RankedTensorType read) const {
    if (!stored || isa<FloatType>(stored))
      return stored && read == RankedTensorType::get(type.getShape(), stored);
    int64_t blocks = llvm::divideCeil(type.getNumElements(), zerocc::kernels::kBlockElements);
    return read.getElementType().isInteger(8) && read.getRank() == 2 &&
           read.getDimSize(0) == blocks;
  }

  /// Null if it names neither.
  RankedTensorType type;
  bool frozen = false;
  Type stored;
};

} // namespace

LogicalResult ReadOp::verifySymbolUses(SymbolTableCollection &symbols) {
  if (Named named(*this, getParameterAttr(), symbols);
      named.type != getType() && !named.isStoredAs(getType()))
    return emitOpError("names no parameter of type ") << getType();
  return success();
}

LogicalResult ScalesOp::verifySymbolUses(SymbolTableCollection &symbols) {
  if (!Named(*this, getParameterAttr(), symbols).stored)
    return emitOpError("names no parameter that is stored in another type");
  return success();
}

LogicalResult GradientOp::verifySymbolUses(SymbolTableCollection &symbols) {
  Named named(*this, getParameterAttr(), symbols);
  auto isPadded = [&] {
    int64_t padded = llvm::alignTo(named.type.getNumElements(), zerocc::kernels::kBlockElements);
    return shapeOf(getValue()).equals({padded});
  };
  if (!named.type || (named.type.getShape() != shapeOf(getValue()) && !isPadded()))
    return emitOpError("names no parameter of the gradient's shape");
  if (named.frozen)
    return emitOpError("names a frozen parameter");
  return success();
}

LogicalResult KernelOp::verifyRegions() {
  if (!isa<YieldOp>(getBody()->back()) || getOutputs().empty())
    return emitOpError("must yield a tensor");
  for (Operation &op : getBody()->without_terminator())
    if (!isFusable(&op))
      return op.emitOpError("cannot be part of a kernel");

  ArrayRef<int64_t> first = shapeOf(getOutputs()[0]);
  size_t ownAxes = first.size() >= 3 && getBody()->getOps<ReduceOp>().empty() ? 2 : 1;
  for (Value output : getOutputs())
    if (shapeOf(output).size() != first.size() ||
        shapeOf(output).drop_back(ownAxes) != first.drop_back(ownAxes))
      return emitOpError("yields tensors whose rows differ");

  for (Value buffer : llvm::concat<Value>(getInputs(), getOutputs()))
    if (getElementTypeOrSelf(buffer).isInteger(1))
      return emitOpError("cannot keep i1 in memory");

  Type marks = RankedTensorType::get({first[0]}, IntegerType::get(getContext(), 32));
  if (getExpectedRows() > 0 &&
      (first.size() != 2 || getInputs().empty() || getInputs().back().getType() != marks))
    return emitOpError("must yield matrices and take an i32 for each row last, to skip rows");
  return success();
}

LogicalResult LaunchOp::verifySymbolUses(SymbolTableCollection &symbols) {
  auto kernel = symbols.lookupNearestSymbolFrom<KernelOp>(*this, getKernelAttr());
  if (!kernel || !llvm::equal(kernel.getInputs().getTypes(), getInputs().getTypes()) ||
      !llvm::equal(kernel.getOutputs().getTypes(), getResultTypes()))
    return emitOpError("names no kernel with these inputs and results");
  return success();
}
