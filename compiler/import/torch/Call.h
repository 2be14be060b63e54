// Gives an ATen operator its arguments by name.

#ifndef ZEROCC_COMPILER_IMPORT_TORCH_CALL_H
#define ZEROCC_COMPILER_IMPORT_TORCH_CALL_H

#include "compiler/import/torch/Program.h"

#include <set>

namespace zerocc::torch {

/// One application of an operator. Arguments go by their names in ATen's schema, and None is
/// absent. An argument that the operator never asks for is refused, so that none is ignored in
/// silence.
class Call {
public:
  using Name = std::string_view;
  /// For each argument of `node`, its tensors.
  using Operands = std::vector<std::vector<std::optional<Tensor>>>;

  Call(const Node &node, Operands operands, std::vector<const TensorMeta *> results)
      : node(&node), operands(std::move(operands)), results(std::move(results)) {}

  /// The first argument, and the second.
  Tensor x() const { return tensorAt(0); }
  Tensor y() const { return tensorAt(1); }
  void replace(size_t argument, size_t element, const Tensor &tensor) {
    operands.at(argument).at(element) = tensor;
  }

  bool has(Name name) const { return find(name).has_value(); }
  /// A tensor or a number.
  Tensor tensor(Name name, const std::optional<Tensor> &absent = {}) const;
  Tensors tensors(Name name) const;
  const std::vector<std::optional<Tensor>> &optionalTensors(Name name) const;

  double number(Name name, std::optional<double> absent = {}) const;
  std::vector<double> numbers(Name name) const;
  /// Integers past 32 bits, which stand for "to the end", are clamped.
  int64_t integer(Name name, std::optional<int64_t> absent = {}) const;
  Shape integers(Name name) const;
  /// A list of `count`, for which one may stand.
  Shape integers(Name name, size_t count, const Shape &absent) const;
  bool flag(Name name, bool absent = false) const { return number(name, absent) != 0; }
  std::string text(Name name, std::string_view absent = "") const;
  bool isText(Name name) const;

  /// The axis or the axes of `x()` that `dim` names. No axes mean all.
  int64_t axis(std::optional<int64_t> absent = {}) const {
    return x().axis(integer("dim", absent));
  }
  Shape axes() const;

  /// PyTorch has worked out the results' shapes, which says all that some arguments do.
  const Shape &shape(size_t result = 0) const { return results.at(result)->shape; }
  Kind kind(size_t result = 0) const { return kindOf(*results.at(result)); }
  std::string_view typeName() const { return results.at(0)->type->name; }
  size_t resultCount() const { return results.size(); }
  void skip(std::initializer_list<Name> names) const;

  std::string_view name() const { return node->atenName(); }
  /// Refuses the first argument that has not been asked for.
  void checkAllRead() const;

  static Kind kindOf(const TensorMeta &meta);

private:
  std::optional<size_t> find(Name name) const;
  Tensor tensorAt(size_t index) const;

  const Node *node;
  Operands operands;
  std::vector<const TensorMeta *> results;
  mutable std::set<size_t> read;
};

} // namespace zerocc::torch

#endif // ZEROCC_COMPILER_IMPORT_TORCH_CALL_H
