// A builder that writes `graph`, `arith` and `math` ops as tensor expressions.

#ifndef ZEROCC_DIALECTS_GRAPH_TENSORBUILDER_H
#define ZEROCC_DIALECTS_GRAPH_TENSORBUILDER_H

#include "dialects/graph/Graph.h"

namespace zerocc::graph {

/// The type of `tensor` with another length along one axis.
mlir::RankedTensorType withLength(mlir::Value tensor, int64_t axis, int64_t length);

/// An operand of elementwise arithmetic: a tensor, or a number of the other operand's type.
struct Operand {
  Operand(mlir::Value tensor) : tensor(tensor) {}
  template <typename Type>
  Operand(mlir::detail::TypedValue<Type> tensor) : tensor(tensor) {}
  Operand(double number) : number(number) {}

  mlir::Value tensor;
  double number = 0;
};

/// Writes tensor mathematics as NumPy would: it infers shapes, broadcasts operands and takes
/// negative axes. Model builders, derivatives and decompositions all use it.
class TensorBuilder : public mlir::ImplicitLocOpBuilder {
public:
  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;
  using Value = mlir::Value;
  using Shape = llvm::ArrayRef<int64_t>;

  Value splat(mlir::RankedTensorType type, double number);
  Value table(llvm::ArrayRef<float> values);
  Value iota(Shape shape, int64_t axis);

  // Each takes floats or integers.
  Value add(Operand lhs, Operand rhs);
  Value sub(Operand lhs, Operand rhs);
  Value mul(Operand lhs, Operand rhs);
  Value div(Operand lhs, Operand rhs);
  Value equal(Operand lhs, Operand rhs);
  Value less(Operand lhs, Operand rhs);
  Value select(Value condition, Operand ifTrue, Operand ifFalse);
  /// Between float types, or from an integer to a float.
  Value convert(Value input, mlir::Type elementType);

  /// An elementwise op of one operand, such as `apply<math::ExpOp>(x)`.
  template <typename OpTy>
  Value apply(Value input) {
    return OpTy::create(*this, input);
  }
  Value neg(Value input) { return apply<mlir::arith::NegFOp>(input); }
  /// Lets mixed precision hold `input`, and its gradient, in the training type.
  Value allowDowncast(Value input) { return apply<RelaxOp>(input); }

  Value broadcast(Value input, Shape shape);
  Value reshape(Value input, Shape shape);
  Value transpose(Value input, Shape permutation);
  Value slice(Value input, int64_t axis, int64_t start, int64_t length);
  Value concat(mlir::ValueRange inputs, int64_t axis);
  /// Along the first axis, with each tile stored in its place.
  Value joinTiles(mlir::ValueRange tiles);
  Value gather(Value table, Value indices, std::optional<int64_t> frozenRow = {});
  Value gatherSum(Value table, Value indices, Value readers);

  /// Reductions keep their axis, with size 1.
  Value reduce(Reduction kind, Value input, int64_t axis);
  Value sum(Value input, int64_t axis) { return reduce(Reduction::Sum, input, axis); }
  Value mean(Value input, int64_t axis);
  /// Sums away the axes along which `shape` would be broadcast to the input's.
  Value sumTo(Value input, Shape shape);

  struct MatmulOptions {
    bool transposeLhs = false, transposeRhs = false;
    Value addend = {};
    float alpha = 1, beta = 1;
  };
  Value matmul(Value lhs, Value rhs, const MatmulOptions &options);

  struct AttentionOptions {
    float scale = 1;
    bool causal = true;
    int64_t window = 0;
    float dropout = 0;
    Value segments = {}, keys = {};
    float softcap = 0;
  };
  Value attention(Value query, Value key, Value value, const AttentionOptions &options);

  /// Returns `input` itself at rate 0.
  Value dropout(Value input, Value keys, float rate);

private:
  /// Gives both operands the shape that they broadcast to.
  std::pair<Value, Value> align(Operand lhs, Operand rhs);
  Value expand(Operand operand, mlir::RankedTensorType type);
  template <typename FloatOp, typename IntegerOp>
  Value binary(Operand lhs, Operand rhs);
  Value compare(mlir::arith::CmpFPredicate forFloats, mlir::arith::CmpIPredicate forIntegers,
                Operand lhs, Operand rhs);
};

} // namespace zerocc::graph

#endif // ZEROCC_DIALECTS_GRAPH_TENSORBUILDER_H
