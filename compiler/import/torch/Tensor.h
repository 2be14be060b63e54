// Tensors as PyTorch's operators see them, and the few primitives that those are written in. Each
// primitive adds `graph` ops to the current Scope, broadcasts and promotes as PyTorch does, and
// checks its operands, since they come from a file.

#ifndef ZEROCC_COMPILER_IMPORT_TORCH_TENSOR_H
#define ZEROCC_COMPILER_IMPORT_TORCH_TENSOR_H

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string_view>
#include <vector>

namespace zerocc::torch {

using Shape = std::vector<int64_t>;

/// Every float is computed as f32, and every integer as i32; see Precision.h.
enum class Kind { Bool, Integer, Float };

/// Unlike a `graph` value, it may have no axes or no elements.
struct Tensor {
  Tensor(bool number) : kind(Kind::Bool), number(number) {}
  Tensor(int number) : kind(Kind::Integer), number(number) {}
  Tensor(int64_t number) : kind(Kind::Integer), number(static_cast<double>(number)) {}
  Tensor(double number) : kind(Kind::Float), number(number) {}

  int64_t rank() const { return std::ssize(shape); }
  int64_t elements() const;
  /// Counts a negative axis from the end.
  int64_t axis(int64_t given) const;
  int64_t size(int64_t given) const { return shape.empty() ? 1 : shape[axis(given)]; }
  bool isConstant() const { return value == nullptr; }
  bool operator==(const Tensor &) const = default;

  Shape shape;
  Kind kind;
  /// An opaque mlir::Value; if null, every element is `number`.
  const void *value = nullptr;
  double number = 0;
};

using Tensors = std::vector<Tensor>;

/// For what no graph from PyTorch would have.
inline void require(bool holds) {
  if (!holds)
    throw std::invalid_argument("operands");
}

int64_t elementsOf(const Shape &shape);
Shape commonShape(const Shape &first, const Shape &second);

//===--- Sources ---===//

Tensor iota(const Shape &shape, int64_t axis);
Tensor table(const Shape &shape, Kind kind, const std::vector<double> &elements);
/// In [0, 1), and new in each step.
Tensor uniform(const Shape &shape);

//===--- Element by element ---===//

Tensor cast(const Tensor &x, Kind kind);
/// Rounds to F16 or BF16, unless the model is stored in that type: the training type replaces it.
Tensor roundTo(const Tensor &x, std::string_view typeName);
Tensor detach(const Tensor &x);

/// An elementwise op of MLIR on floats, such as `math.exp`.
Tensor onFloats(std::string_view op, const Tensors &operands);
/// One of two ops, by the kind that the operands are promoted to. Bools count as integers.
Tensor arithmetic(std::string_view forFloats, std::string_view forIntegers, const Tensor &x,
                  const Tensor &y);
/// An op on integers, or on bools if both operands are.
Tensor bitwise(std::string_view op, const Tensor &x, const Tensor &y);

enum class Comparison { Equal, Unequal, Less, AtMost };
Tensor compare(Comparison comparison, const Tensor &x, const Tensor &y);
Tensor where(const Tensor &condition, const Tensor &ifTrue, const Tensor &ifFalse);
Tensor dropout(const Tensor &x, double rate);

//===--- Moving elements ---===//

Tensor expand(const Tensor &x, const Shape &shape);
Tensor reshape(const Tensor &x, const Shape &shape);
Tensor permute(const Tensor &x, Shape order);
Tensor slice(const Tensor &x, int64_t axis, int64_t start, int64_t length);
/// Leaves out the parts that are empty.
Tensor concat(const Tensors &parts, int64_t axis);

/// An axis that a lookup leaves as it is, as `x[arange(n), picks]` does the first. Index number i,
/// in row-major order, names a row r with r / tableStride % length = i / indexStride % length.
struct KeptAxis {
  int64_t length, tableStride, indexStride;
};
using KeptAxes = std::vector<KeptAxis>;

/// The axis along which `indices` counts from 0, if it does and is constant along the others.
std::optional<int64_t> countingAxis(const Tensor &indices);

/// Rows of a matrix, or zeros for an index outside it.
Tensor gatherRows(const Tensor &matrix, const Tensor &indices, const KeptAxes &kept = {},
                  std::optional<int64_t> frozenRow = {});
/// The same, given where each row goes; see `graph.windows`. Each of the `images` has an equal part
/// of the rows and of the indices.
Tensor gatherWindows(const Tensor &matrix, const Tensor &indices, const Tensor &readers,
                     int64_t images);
Tensor addToRows(const Tensor &matrix, const Tensor &indices, const Tensor &updates,
                 const KeptAxes &kept);

/// Says which values `indices` may hold. Data is checked against that before training starts, and
/// indices that the model computes are checked as it runs.
void expectIndices(const Tensor &indices, int64_t least, int64_t most,
                   std::optional<int64_t> ignored = {});

//===--- Combining elements ---===//

/// Both keep the axis, and give floats. Equal maxima share the gradient.
Tensor sumAlong(const Tensor &x, int64_t axis);
Tensor maxAlong(const Tensor &x, int64_t axis);
Tensor softmaxOfRows(const Tensor &x);
/// Of matrices with equal leading axes.
Tensor product(const Tensor &x, const Tensor &y);
/// The sum over a matrix's rows, but for those with a negative target.
Tensor crossEntropy(const Tensor &logits, const Tensor &targets);

} // namespace zerocc::torch

#endif // ZEROCC_COMPILER_IMPORT_TORCH_TENSOR_H
