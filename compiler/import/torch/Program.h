// An archive's graph and signature, as PyTorch recorded them.

#ifndef ZEROCC_COMPILER_IMPORT_TORCH_PROGRAM_H
#define ZEROCC_COMPILER_IMPORT_TORCH_PROGRAM_H

#include "compiler/import/torch/Tensor.h"
#include "runtime/formats/Archive.h"

namespace zerocc::torch {

using runtime::Archive;
using runtime::TensorMeta;

struct Graph;

/// One that is None, a device or a type holds nothing.
struct Argument {
  std::string name;
  /// The names of other nodes' results. In a list, None is empty.
  std::vector<std::string> values;
  /// As constant tensors with no axis.
  std::vector<Tensor> numbers;
  std::optional<std::string> text;
  std::shared_ptr<Graph> graph;
  bool isNone = false;
};

/// A line of Python.
struct Place {
  std::string file, code;
  int line = 0;
};

struct Node {
  /// Such as `aten.add.Tensor`.
  std::string target;
  /// Those that were left to their defaults are absent.
  std::vector<Argument> arguments;
  std::vector<std::string> results;
  /// Whether a result is a number that only running the model tells.
  bool isSymbolic = false;
  /// The path of the module whose `forward` it is in.
  std::string module;
  /// The function of PyTorch that the model called, such as `kl_div`. It may be unknown.
  std::string function;
  /// The innermost line that is not PyTorch's own. It may be unknown.
  Place place;
  /// Where each `forward` on the stack was, from the outermost, and how many modules were on it.
  std::vector<Place> forwards;
  int64_t moduleDepth = 0;

  /// `add`, or empty if the operator is not ATen's.
  std::string_view atenName() const;
  /// Whether it overwrites its first argument.
  bool isInPlace() const;
  /// Of a node that only wraps a graph in `no_grad` or `autocast`, and so can be inlined: the
  /// argument that holds the graph. The graph's inputs follow it.
  const Argument *wrappedGraph() const;
  /// "FILE:LINE: CODE".
  std::string describePlace() const;
};

struct Graph {
  /// What is no tensor is empty.
  std::vector<std::string> inputs, outputs;
  std::vector<Node> nodes;
  std::map<std::string, TensorMeta, std::less<>> tensors;
};

struct Input {
  enum Role { Data, Parameter, Buffer, Constant } role;
  /// In the graph, and for all but data in the module.
  std::string value, name;
  bool isUsed = false;
};

struct Program {
  /// Checks the schema, and drops the nodes that the loss does not need.
  explicit Program(const Archive &archive);

  Graph graph;
  std::vector<Input> inputs;
  std::string loss;
};

} // namespace zerocc::torch

#endif // ZEROCC_COMPILER_IMPORT_TORCH_PROGRAM_H
