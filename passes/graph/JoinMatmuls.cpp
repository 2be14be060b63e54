// `graph-join-matmuls`: rewrites each group of neighbouring linear layers as one.

#include "dialects/graph/TensorBuilder.h"
#include "passes/Costs.h"
#include "passes/OptionTable.h"
#include "passes/Passes.h"
#include "passes/Utilities.h"
#include "passes/graph/Linears.h"

namespace zerocc {
#define GEN_PASS_DEF_GRAPHJOINMATMULS
#include "passes/Passes.h.inc"
} // namespace zerocc

using namespace mlir;
using namespace zerocc;
using namespace zerocc::graph;

/// The most elements that the config's bounds leave a bucket in any plan.
static int64_t mostStackElements(const StepOptions &options, bool frozen) {
  if (options.reproducible)
    return kUnlimited;

  const SizeBounds &bounds = options.bounds;
  int stage = options.stage.value_or(3);
  int64_t most = frozen ? kUnlimited : bounds.reduceBucket.value_or(kUnlimited);
  if (stage >= (frozen ? 3 : 1))
    most = std::min(most, bounds.allGatherBucket.value_or(kUnlimited));

  if (stage == 3) {
    most = std::min(most, bounds.maxLive.value_or(kUnlimited) / 2);
    if (bounds.prefetch > 0)
      most = std::min(most, *bounds.prefetch);
  }
  return most;
}

/// Joined adapters multiply by the zeros off their diagonal. Up to this inner width a GPU is still
/// waiting for memory meanwhile, and a CPU loses a few percent at most.
static int64_t mostJoinedRank(kernels::Target target) {
  return target == kernels::Target::Cuda ? 384 : 48;
}

/// For reports: "mlp.gate_proj" and "mlp.up_proj" make "mlp.gate_proj+up_proj".
static Location joinLocations(MutableArrayRef<Linear> layers) {
  std::string joined;
  for (Linear layer : layers) {
    auto named = layer.product.getLoc()->findInstanceOf<NameLoc>();
    if (!named)
      return layers.front().product.getLoc();

    StringRef name = named.getName();
    joined += joined.empty() ? name.str() : "+" + name.substr(name.rfind('.') + 1).str();
  }
  return NameLoc::get(StringAttr::get(layers.front().product.getContext(), joined));
}

/// The reshapes that split every layer's result into heads of one size, or nothing.
static SmallVector<Value> findHeads(MutableArrayRef<Linear> layers) {
  SmallVector<Value> heads;
  for (Linear layer : layers) {
    Value result = layer.result();
    auto split = result.hasOneUse() ? dyn_cast<ReshapeOp>(*result.user_begin()) : nullptr;
    if (!split || shapeOf(split).size() < 3)
      return {};

    ArrayRef<int64_t> shape = shapeOf(split), first = heads.empty() ? shape : shapeOf(heads[0]);
    if (llvm::product_of(shape.take_back(2)) != shapeOf(result).back() ||
        shape.drop_back(2) != first.drop_back(2) || shape.back() != first.back())
      return {};
    heads.push_back(split);
  }
  return heads;
}

/// Moves what uses `values` too early, and all that follows from it, to the builder's place.
static void sinkUsers(OpBuilder &b, Operation *first, ValueRange values) {
  DenseSet<Value> late(llvm::from_range, values);
  SmallVector<Operation *> early;
  for (Operation &op : llvm::make_range(first->getIterator(), b.getInsertionPoint())) {
    if (llvm::none_of(op.getOperands(), [&](Value operand) { return late.contains(operand); }))
      continue;
    early.push_back(&op);
    late.insert_range(op.getResults());
  }

  for (Operation *op : early)
    op->moveBefore(b.getInsertionBlock(), b.getInsertionPoint());
}

namespace {

class Joiner {
public:
  Joiner(MutableArrayRef<Linear> layers, const LinearFinder &finder, SymbolTable &symbols)
      : layers(layers), finder(finder), symbols(symbols),
        b(joinLocations(layers), lastOpOf(layers)->getNextNode()) {}

  void run() {
    Value joined = multiplyByStack(layers);
    if (layers.front().bias)
      joined = addBiases(joined);
    joined = addAdapters(joined);

    // A reshape that changes the columns is free only for a tensor that is whole in memory.
    SmallVector<Value> results = findHeads(layers);
    int64_t axis = 1;
    if (results.empty()) {
      results = llvm::map_to_vector(layers, [](Linear layer) { return layer.result(); });
    } else {
      SmallVector<int64_t> shape(shapeOf(results.front()));
      axis = std::ssize(shape) - 2;
      shape[axis] = shapeOf(joined).back() / shape.back();
      joined = b.reshape(joined, shape);
    }

    SmallVector<Value> parts;
    for (int64_t start = 0; Value result : results) {
      parts.push_back(b.slice(joined, axis, start, shapeOf(result)[axis]));
      start += shapeOf(result)[axis];
      result.replaceAllUsesWith(parts.back());
    }
    sinkUsers(b, layers.front().product, parts);
  }

private:
  static Operation *lastOpOf(MutableArrayRef<Linear> layers) {
    Operation *last = layers.front().product;
    for (Linear layer : layers)
      if (Operation *end = layer.result().getDefiningOp(); last->isBeforeInBlock(end))
        last = end;
    return last;
  }

  Value multiplyByStack(MutableArrayRef<Linear> stacked) {
    SmallVector<Attribute> names;
    int64_t rows = 0;
    for (Linear layer : stacked) {
      layer.weight.setStacked(true);
      names.push_back(FlatSymbolRefAttr::get(layer.weight.getSymNameAttr()));
      rows += layer.weight.getType().getDimSize(0);
    }

    auto [product, weight, adapter, bias, biased] = stacked.front();
    OpBuilder declarations(weight);
    auto stack = StackOp::create(declarations, b.getLoc(), (weight.getName() + ".stack").str(),
                                 b.getArrayAttr(names), withLength(product.getRhs(), 0, rows));
    symbols.insert(stack);

    return b.matmul(product.getLhs(), ReadOp::create(b, stack.getType(), stack.getName()),
                    {.transposeRhs = true, .alpha = product.getAlpha().convertToFloat()});
  }

  /// The old read may come too late.
  Value readAgain(Value read) { return b.clone(*read.getDefiningOp())->getResult(0); }

  /// Biases are seldom whole blocks, so a small kernel joins them. The mark lets their gradient be
  /// summed from the rounded one that the matmuls read.
  Value addBiases(Value product) {
    auto rows = llvm::map_to_vector(layers, [&](Linear layer) {
      return b.reshape(readAgain(layer.bias), {1, shapeOf(layer.bias).back()});
    });
    return b.allowDowncast(b.add(product, b.reshape(b.concat(rows, 1), shapeOf(product).back())));
  }

  /// Adapters with dropout have an input each, and so keep their first matmuls.
  Value joinNarrow(ValueRange narrows) {
    std::optional<SmallVector<Linear>> downs = finder.matchStackable(narrows);
    return narrows.size() > 1 && downs ? multiplyByStack(*downs) : b.concat(narrows, 1);
  }

  Value addAdapters(Value product) {
    SmallVector<Value> narrows;
    float scale = 1;
    for (Linear layer : layers) {
      if (!layer.adapter)
        continue;
      narrows.push_back(layer.adapter.getLhs());
      scale = layer.adapter.getAlpha().convertToFloat();
    }
    if (narrows.empty())
      return product;

    Value narrow = joinNarrow(narrows);
    return b.matmul(narrow, diagonalOfAdapters(shapeOf(narrow).back()),
                    {.transposeRhs = true, .addend = product, .alpha = scale});
  }

  /// Each adapter's second factor, in its layer's rows and its own columns, among zeros.
  Value diagonalOfAdapters(int64_t columns) {
    SmallVector<Value> bands;
    int64_t column = 0;

    for (Linear layer : layers) {
      SmallVector<Value> band;
      auto addZeros = [&](int64_t width) {
        if (width > 0)
          band.push_back(b.splat(withLength(layer.product.getRhs(), 1, width), 0));
      };

      addZeros(column);
      if (layer.adapter) {
        band.push_back(readAgain(layer.adapter.getRhs()));
        column += shapeOf(band.back()).back();
      }
      addZeros(columns - column);
      bands.push_back(b.concat(band, 1));
    }
    return b.concat(bands, 0);
  }

  MutableArrayRef<Linear> layers;
  const LinearFinder &finder;
  SymbolTable &symbols;
  TensorBuilder b;
};

struct JoinMatmuls : ConfiguredPass<zerocc::impl::GraphJoinMatmulsBase<JoinMatmuls>> {
  explicit JoinMatmuls(const StepOptions &options = {})
      : ConfiguredPass(options, {"reproducible", "stage", "reduce-bucket", "all-gather-bucket",
                                 "prefetch", "max-live"}) {}

  void runOnOperation() override {
    func::FuncOp model = requireFunction(getOperation(), kModelFunction, "a model must define it");
    if (!model)
      return signalPassFailure();

    SymbolTable symbols(getOperation());
    LinearFinder finder(model, symbols,
                        {.trained = mostStackElements(options, /*frozen=*/false),
                         .frozen = mostStackElements(options, /*frozen=*/true),
                         .rank = mostJoinedRank(targetOf(getOperation()))});
    for (SmallVector<Linear> &layers : finder.findNeighbours())
      Joiner(layers, finder, symbols).run();
    eraseDeadOps(model.front());
  }
};

} // namespace

std::unique_ptr<Pass> zerocc::createGraphJoinMatmuls(const StepOptions &options) {
  return std::make_unique<JoinMatmuls>(options);
}
