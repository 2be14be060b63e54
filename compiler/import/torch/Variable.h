// PyTorch's tensors share memory and are written to, and `graph` has only values.

#ifndef ZEROCC_COMPILER_IMPORT_TORCH_VARIABLE_H
#define ZEROCC_COMPILER_IMPORT_TORCH_VARIABLE_H

#include "compiler/import/torch/Tensor.h"

#include <functional>
#include <string>

namespace zerocc::torch {

/// A tensor that may change. A write to a view gives its base a new value, from which the other
/// views are taken again when they are next read.
class Variable {
public:
  using View = std::function<Tensor(const Tensor &base)>;

  /// One with memory of its own, made under `level` wrappers that turn gradients off.
  Variable(Tensor value, int level) : level(level), value(std::move(value)) {}
  /// `value` is `view` of what `base` holds now.
  Variable(Tensor value, Variable &base, View view);
  Variable(const Variable &) = delete;
  Variable &operator=(const Variable &) = delete;

  const Tensor &read();
  void write(Tensor written);

  /// The variable that owns the memory. The two fields below are its.
  Variable &owner() const { return *root; }
  int level = 0;
  /// If it is part of the model's state: "the buffer 'NAME'".
  std::string state;

private:
  Tensor value;
  Variable *root = this, *base = nullptr;
  View view;
  /// The writes to the owner that `value` reflects.
  int64_t version = 0;
};

} // namespace zerocc::torch

#endif // ZEROCC_COMPILER_IMPORT_TORCH_VARIABLE_H
