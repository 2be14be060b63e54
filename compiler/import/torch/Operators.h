// The ATen operators that can be imported. Each is one entry in a file of `operators/`, written in
// the functions of Tensor.h and Functions.h; its derivative and its code for both targets follow.

#ifndef ZEROCC_COMPILER_IMPORT_TORCH_OPERATORS_H
#define ZEROCC_COMPILER_IMPORT_TORCH_OPERATORS_H

#include "compiler/import/torch/Call.h"
#include "compiler/import/torch/Functions.h"
#include "runtime/base/Error.h"

#include <functional>

namespace zerocc::torch {

using C = const Call &;

/// A result is then converted to the kind that PyTorch found, and given or rid of axes of size 1.
struct Results : Tensors {
  Results(const Tensor &only) : Tensors{only} {}
  Results(Tensors all) : Tensors(std::move(all)) {}
};

/// Whether a result shares memory with the first argument, so that writing to one changes both.
enum class Aliasing {
  Never,
  Always,
  /// Unless the elements had to be put in order.
  IfNotCopied,
  /// If there was nothing to do.
  IfUnchanged,
  /// Each with its own one of the argument `tensors`, unless those were combined or summed.
  WithEachTensor
};

struct Operator {
  /// With spaces between. Each stands for all its overloads, and for its in-place form.
  std::string_view names;
  std::function<Results(C)> translate;
  Aliasing aliasing = Aliasing::Never;
};

using Operators = std::vector<Operator>;

Operators activationOperators();
Operators arithmeticOperators();
Operators creationOperators();
Operators indexingOperators();
Operators layerOperators();
Operators lossOperators();
Operators reductionOperators();
Operators shapeOperators();
Operators windowOperators();

/// Null for one that is not supported.
const Operator *findOperator(const Node &node);

/// The text of docs/reference/operators.md.
std::string formatOperatorPage();

} // namespace zerocc::torch

#endif // ZEROCC_COMPILER_IMPORT_TORCH_OPERATORS_H
