// Matches linear layers, and walks from each to its neighbours.

#include "passes/graph/Linears.h"

using namespace mlir;
using namespace zerocc;
using namespace zerocc::graph;

template <typename OpTy>
static OpTy onlyUser(Value value) {
  return value.hasOneUse() ? dyn_cast<OpTy>(*value.user_begin()) : nullptr;
}

/// Whether `op` is x * w' on float32 matrices, with w a parameter.
static bool multipliesByWeight(MatmulOp op) {
  return op && op.getType().getRank() == 2 && elementTypeOf(op.getLhs()).isF32() &&
         !op.getTransposeLhs() && op.getTransposeRhs() && op.getRhs().getDefiningOp<ReadOp>();
}

static void matchAdapter(Linear &linear) {
  auto up = onlyUser<MatmulOp>(linear.product);
  if (multipliesByWeight(up) && up.getAddend() == linear.product.getResult() &&
      up.getBeta().isExactlyValue(1) && up.getLhs().getDefiningOp<MatmulOp>())
    linear.adapter = up;
}

static void matchBias(Linear &linear) {
  auto sum = onlyUser<arith::AddFOp>(linear.result());
  auto rows = sum ? sum.getRhs().getDefiningOp<BroadcastOp>() : nullptr;
  auto bias = rows ? rows.getInput().getDefiningOp<ReadOp>() : nullptr;
  if (bias && shapeOf(bias).equals({shapeOf(sum).back()})) {
    linear.bias = bias;
    linear.biased = sum;
  }
}

LinearFinder::LinearFinder(func::FuncOp model, const SymbolTable &symbols, JoinLimits limits)
    : body(model.front()), symbols(symbols), limits(limits) {
  learnt.insert_range(body.getTerminator()->getOperands().take_front(1));

  for (Operation &op : llvm::reverse(body)) {
    if (auto read = dyn_cast<ReadOp>(op))
      ++readCounts[read.getParameterAttr()];
    if (isa<StopGradientOp>(op) ||
        llvm::none_of(op.getResults(), [&](Value result) { return learnt.contains(result); }))
      continue;

    for (Value operand : op.getOperands())
      if (isa<FloatType>(getElementTypeOrSelf(operand)))
        learnt.insert(operand);
  }
}

std::optional<Linear> LinearFinder::match(Operation *op) const {
  // A layer with no gradient is left alone, also by weight decay. In a stack it would not be.
  auto product = dyn_cast_if_present<MatmulOp>(op);
  if (!multipliesByWeight(product) || product.getAddend() || !learnt.contains(product))
    return std::nullopt;

  auto read = product.getRhs().getDefiningOp<ReadOp>();
  Linear linear{product, symbols.lookup<ParameterOp>(read.getParameter())};
  if (!linear.weight || !read->hasOneUse() || readCounts.lookup(read.getParameterAttr()) != 1)
    return std::nullopt;

  matchAdapter(linear);
  matchBias(linear);
  return linear;
}

bool LinearFinder::canFollow(ArrayRef<Linear> earlier, Linear next) const {
  int64_t elements = 0, rank = 0, unadaptedWidth = 0;
  auto count = [&](Linear layer) {
    elements += layer.weight.getType().getNumElements();
    rank += layer.adapter ? shapeOf(layer.adapter.getLhs()).back() : 0;
    unadaptedWidth += layer.adapter ? 0 : shapeOf(layer.product).back();
  };

  count(next);
  for (Linear other : earlier) {
    bool isAlike = other.product.getLhs() == next.product.getLhs() &&
                   other.product.getAlpha() == next.product.getAlpha() &&
                   other.weight.isTreatedLike(next.weight) && !other.bias == !next.bias;
    bool scalesAlike =
        !other.adapter || !next.adapter || other.adapter.getAlpha() == next.adapter.getAlpha();
    if (!isAlike || !scalesAlike ||
        other.weight.getType().getNumElements() % kernels::kBlockElements != 0)
      return false;
    count(other);
  }

  // The joined adapter passes over every column, and joining saves only passes over the input.
  if (rank > 0 && unadaptedWidth > shapeOf(next.product.getLhs()).back())
    return false;
  return elements <= (next.weight.getFrozen() ? limits.frozen : limits.trained) &&
         rank <= limits.rank;
}

SmallVector<Linear> LinearFinder::collectFrom(Linear first) const {
  SmallVector<Linear> group{first};
  DenseSet<Value> dependent{first.product.getResult()};

  // What depends on a layer will have to wait for the last of them. Random ops must keep their
  // order, which numbers them.
  for (Operation *op = first.product->getNextNode(); op; op = op->getNextNode()) {
    if (std::optional<Linear> next = match(op); next && canFollow(group, *next)) {
      group.push_back(*next);
    } else if (llvm::none_of(op->getOperands(), [&](Value v) { return dependent.contains(v); })) {
      continue;
    } else if (isa<LibraryCall, DropoutOp, NoiseOp, LinearCrossEntropyOp>(op) &&
               llvm::none_of(group, [&](Linear each) {
                 return each.adapter == op && !dependent.contains(each.adapter.getLhs());
               })) {
      break;
    }
    dependent.insert_range(op->getResults());
  }

  // The walk may have ended in the middle of a layer.
  auto isCut = [&](Linear each) { return !dependent.contains(each.result()); };
  group.erase(llvm::find_if(group, isCut), group.end());
  return group;
}

SmallVector<SmallVector<Linear>> LinearFinder::findNeighbours() const {
  SmallVector<SmallVector<Linear>> groups;
  DenseSet<Operation *> taken;
  auto isTaken = [&](Linear each) { return taken.contains(each.product); };

  for (Operation &op : body) {
    std::optional<Linear> first = match(&op);
    if (!first || isTaken(*first))
      continue;

    SmallVector<Linear> group = collectFrom(*first);
    if (group.size() < 2 || llvm::any_of(group, isTaken))
      continue;

    // An adapter's first matmul is joined along with its layer, if at all.
    auto takesItsAdapter = [&](Linear each) {
      return each.adapter && taken.contains(each.adapter.getLhs().getDefiningOp());
    };
    if (llvm::any_of(group, takesItsAdapter))
      continue;
    for (Linear each : group) {
      taken.insert(each.product);
      if (each.adapter)
        taken.insert(each.adapter.getLhs().getDefiningOp());
    }
    groups.push_back(std::move(group));
  }
  return groups;
}

std::optional<SmallVector<Linear>> LinearFinder::matchStackable(ValueRange values) const {
  SmallVector<Linear> layers;
  for (Value value : values) {
    std::optional<Linear> next = match(value.getDefiningOp());
    if (!next || !value.hasOneUse() || next->result() != value || !canFollow(layers, *next))
      return std::nullopt;
    layers.push_back(*next);
  }
  return layers;
}
