// The parameters, buffers and constants of an exported module.

#ifndef ZEROCC_COMPILER_IMPORT_TORCH_STATE_H
#define ZEROCC_COMPILER_IMPORT_TORCH_STATE_H

#include "compiler/import/torch/Program.h"
#include "compiler/import/torch/Scope.h"

namespace zerocc::torch {

/// From each later name of a tied tensor to its first.
using Ties = std::map<std::string, std::string, std::less<>>;

/// A module's parameters, buffers and constants. Tied names are one tensor.
class State {
public:
  /// `ties` are needed for the tensors that have no values, whose storage tells nothing.
  State(const Archive &archive, const Program &program, Ties ties);

  /// Declares the parameters in front of `function`, and lists the buffers in `model`.
  void declare(mlir::func::FuncOp function, plan::ModelT &model);

  /// Adds a read of a parameter, or a constant, to the current Scope.
  Tensor read(const Input &input);

  bool hasWeights() const;

private:
  struct Entry {
    Archive::Payload payload;
    Input::Role role;
    std::string name;
    std::vector<std::string> aliases;
    std::optional<Tensor> tensor;

    bool isParameter() const;
  };

  void tieByModule(const Program &program, const Archive::Payloads &state, Ties &ties) const;
  void add(const Input &input, const Archive::Payload &payload, const Ties &ties);
  void refuseSharedMemory(const Program &program) const;
  void addShorterNames();
  void declareParameter(const Entry &entry) const;
  std::vector<uint8_t> bytesOf(const Entry &entry) const;
  Tensor constantOf(const Entry &entry) const;

  const Archive &archive;
  std::vector<Entry> entries;
  std::map<std::string, size_t, std::less<>> byName;
  /// A frozen copy may share a parameter's storage, and is then no tie.
  std::map<std::tuple<std::string, int64_t, bool>, size_t> byStorage;
};

} // namespace zerocc::torch

#endif // ZEROCC_COMPILER_IMPORT_TORCH_STATE_H
