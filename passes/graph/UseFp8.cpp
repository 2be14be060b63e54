// `graph-use-fp8`: casts the operands of the three products of each FP8 weight, and multiplies
// those.

#include "dialects/graph/TensorBuilder.h"
#include "passes/Passes.h"
#include "passes/Utilities.h"
#include "passes/Weights.h"

namespace zerocc {
#define GEN_PASS_DEF_GRAPHUSEFP8
#include "passes/Passes.h.inc"
} // namespace zerocc

using namespace mlir;
using namespace zerocc;
using namespace zerocc::graph;

/// The matmuls whose results add up to a weight's gradient.
static SmallVector<MatmulOp> findTerms(GradientOp gradient) {
  SmallVector<MatmulOp> terms;
  for (SmallVector<Value> pending{gradient.getValue()}; !pending.empty();) {
    Operation *op = pending.pop_back_val().getDefiningOp();
    if (auto term = dyn_cast_if_present<MatmulOp>(op)) {
      terms.push_back(term);
      if (term.getAddend())
        pending.push_back(term.getAddend());
    } else if (isa_and_present<arith::AddFOp, arith::ExtFOp, arith::TruncFOp>(op)) {
      llvm::append_range(pending, op->getOperands());
    }
  }
  return terms;
}

static RankedTensorType transposeOf(RankedTensorType matrix) {
  constexpr int64_t kRowAlignment = 16;
  int64_t columns = llvm::alignTo(matrix.getDimSize(0), kRowAlignment);
  return matrix.clone({matrix.getDimSize(1), columns});
}

namespace {

/// An FP8 matrix with the summed axis last, and what decodes it.
struct Scaled {
  Value bytes, scale;
};

/// One operand of a product: an activation or a gradient in a `format`, or else a `weight`.
struct Factor {
  Value matrix;
  /// Whether the product sums along its rows.
  bool isTransposed;
  Type format;
  const Weight *weight = nullptr;
};

struct Product {
  MatmulOp op;
  Factor lhs, rhs;
  bool isForward;
};

class Rewriter {
public:
  Rewriter(func::FuncOp function, const DenseMap<StringRef, Weight> &weights)
      : function(function), weights(weights),
        forInputs(Float8E4M3FNType::get(function.getContext())),
        forGradients(Float8E5M2Type::get(function.getContext())) {}

  void run() {
    SmallVector<Product> products = findProducts();
    for (const Product &product : products)
      for (const Factor &factor : {product.lhs, product.rhs})
        if (Cast &cast = casts[{factor.matrix, factor.format}]; !factor.weight)
          (factor.isTransposed ? cast.needsTransposed : cast.needsPlain) = true;

    // A product may be another's operand, so none goes until all have been built.
    SmallVector<Value> results =
        llvm::map_to_vector(products, [&](const Product &product) { return multiply(product); });
    for (auto [product, result] : llvm::zip_equal(products, results))
      product.op.replaceAllUsesWith(result);
    eraseDeadOps(function.front());
  }

private:
  const Weight *find(StringRef name) const {
    auto found = weights.find(name);
    return found == weights.end() ? nullptr : &found->second;
  }

  SmallVector<Product> findProducts() const {
    DenseMap<Operation *, const Weight *> gradientOf;
    for (GradientOp gradient : func::FuncOp(function).getOps<GradientOp>())
      if (const Weight *weight = find(gradient.getParameter()))
        for (MatmulOp term : findTerms(gradient))
          gradientOf[term] = weight;

    SmallVector<Product> products;
    bool isForward = true;
    for (Operation &op : func::FuncOp(function).getOps()) {
      if (auto phase = dyn_cast<PhaseOp>(op))
        isForward = phase.getPhase() == Phase::Forward;
      auto matmul = dyn_cast<MatmulOp>(op);
      if (!matmul)
        continue;

      Factor lhs{matmul.getLhs(), matmul.getTransposeLhs(), isForward ? forInputs : forGradients};
      Factor rhs{matmul.getRhs(), !matmul.getTransposeRhs(), forInputs};
      if (auto read = rhs.matrix.getDefiningOp<ReadOp>())
        rhs.weight = find(read.getParameter());

      // A weight's gradient has the outputs' gradient on the side of its outputs.
      const Weight *learnt = gradientOf.lookup(matmul);
      if (learnt && learnt->first().getTransposed())
        std::swap(lhs.format, rhs.format);
      if (learnt || rhs.weight)
        products.push_back({matmul, lhs, rhs, isForward});
    }
    return products;
  }

  static Scaled readWeight(TensorBuilder &b, const Factor &factor) {
    const Weight &weight = *factor.weight;
    RankedTensorType type = RankedTensorType::get(weight.type.getShape(), weight.stored());
    Value bytes = ReadOp::create(b, type, weight.name.getValue());
    if (factor.isTransposed)
      bytes = TransposeFp8Op::create(b, transposeOf(type), bytes);

    auto scalar = RankedTensorType::get({1}, b.getF32Type());
    return {bytes, ScalesOp::create(b, scalar, weight.name.getValue())};
  }

  static Value largestMagnitude(TensorBuilder &b, Value matrix) {
    Value magnitudes = b.apply<math::AbsFOp>(b.convert(matrix, b.getF32Type()));
    Value ofRows = b.reshape(b.reduce(Reduction::Max, magnitudes, 1), {1, shapeOf(matrix)[0]});
    return b.reshape(b.reduce(Reduction::Max, ofRows, 1), {1});
  }

  Scaled castOnce(TensorBuilder &b, const Factor &factor) {
    Cast &cast = casts[{factor.matrix, factor.format}];
    if (!cast.op) {
      Value largest = largestMagnitude(b, factor.matrix);
      RankedTensorType plain = typeOf(factor.matrix).clone(factor.format);
      cast.op = CastFp8Op::create(b, largest.getType(), cast.needsPlain ? plain : nullptr,
                                  cast.needsTransposed ? transposeOf(plain) : nullptr,
                                  factor.matrix, largest);
    }
    return {factor.isTransposed ? cast.op.getTransposed() : cast.op.getResult(),
            cast.op.getScale()};
  }

  Value multiply(Product product) {
    MatmulOp op = product.op;
    TensorBuilder b(op.getLoc(), op);
    Scaled lhs = castOnce(b, product.lhs);
    Scaled rhs = product.rhs.weight ? readWeight(b, product.rhs) : castOnce(b, product.rhs);

    // cuBLASLt adds no bias to a float32 result.
    Value addend = op.getAddend();
    bool addsLater = addend && addend.getType() != op.getType() && elementTypeOf(op).isF32();
    Value result =
        ScaledMatmulOp::create(b, op.getType(), lhs.bytes, rhs.bytes, lhs.scale, rhs.scale,
                               addsLater ? Value() : addend, op.getAlpha(), op.getBeta(),
                               /*fast_accumulation=*/product.isForward);
    return addsLater ? b.add(result, addend) : result;
  }

  struct Cast {
    bool needsPlain = false, needsTransposed = false;
    CastFp8Op op;
  };

  func::FuncOp function;
  const DenseMap<StringRef, Weight> &weights;
  Type forInputs, forGradients;
  DenseMap<std::pair<Value, Type>, Cast> casts;
};

struct UseFp8 : zerocc::impl::GraphUseFp8Base<UseFp8> {
  void runOnOperation() override {
    DenseMap<StringRef, Weight> weights;
    for (const Weight &weight : weightsOf(getOperation()))
      if (isa_and_present<FloatType>(weight.stored()))
        weights[weight.name] = weight;

    for (func::FuncOp function : getOperation().getOps<func::FuncOp>())
      Rewriter(function, weights).run();
  }
};

} // namespace
