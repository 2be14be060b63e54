// Sets where the tensor primitives put the ops that they build.

#ifndef ZEROCC_COMPILER_IMPORT_TORCH_SCOPE_H
#define ZEROCC_COMPILER_IMPORT_TORCH_SCOPE_H

#include "compiler/import/torch/Tensor.h"
#include "passes/graph/Checks.h"

#include <set>

namespace zerocc::torch {

/// For as long as it lives, the primitives of Tensor.h add to the end of `block`.
class Scope : public graph::TensorBuilder {
public:
  /// `rowKeys` is the model's input of that name.
  Scope(mlir::Block &block, Value rowKeys);
  Scope(const Scope &) = delete;
  Scope &operator=(const Scope &) = delete;
  ~Scope();

  static Scope &current();

  mlir::RankedTensorType typeFor(const torch::Shape &shape, Kind kind);
  Value valueOf(const Tensor &tensor);
  static Tensor tensorOf(Value value, const torch::Shape &shape);

  /// The keys for random numbers of this shape: each row's own, if it has an axis for them.
  Value keysFor(const torch::Shape &shape);
  int32_t freshSalt() { return ++salt; }

  /// On a division by a computed number that has no axis in PyTorch, until the loss is split.
  static constexpr llvm::StringLiteral kScalarDivisorAttr = "torch.scalar_divisor";

  /// On each lookup, until the rows have been followed.
  static constexpr llvm::StringLiteral kKeptAxesAttr = "torch.kept_axes";
  static KeptAxes keptAxesOf(mlir::Operation *lookup);

  /// A check for the operator that is being translated. `problem` goes on from its name.
  Check describe(Value tensor, Interval allowed, std::string_view problem) const;
  void expect(Value tensor, Interval allowed, std::string_view problem);

  /// Of that operator.
  std::string operatorName, place;
  /// The checks of indices, which the data's bounds may settle, and the others.
  std::vector<Check> indexChecks, checks;
  /// The types that the parameters are stored in.
  std::set<std::string_view> storedTypes;

private:
  Value rowKeys;
  /// Above those that `graph-autodiff` gives to dropout.
  int32_t salt = 1 << 30;
};

} // namespace zerocc::torch

#endif // ZEROCC_COMPILER_IMPORT_TORCH_SCOPE_H
