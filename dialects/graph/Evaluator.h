// Constant evaluation of masks and indices, for passes that go by a tensor's values.

#ifndef ZEROCC_DIALECTS_GRAPH_EVALUATOR_H
#define ZEROCC_DIALECTS_GRAPH_EVALUATOR_H

#include "dialects/graph/Graph.h"

#include <map>

namespace zerocc::graph {

/// The elements of a tensor. Along an axis on which they do not change, `shape` is 1.
struct Table {
  llvm::SmallVector<int64_t> shape;
  std::vector<double> elements;

  double at(llvm::ArrayRef<int64_t> indices) const;
};

/// Computes, while compiling, the values that masks and indices are made of: data movement,
/// comparisons, logic and plain arithmetic. Floats are not rounded to their types.
class Evaluator {
public:
  /// Null if `tensor` depends on a parameter, an unbound argument or any other op, or is too large.
  const Table *evaluate(mlir::Value tensor) { return evaluate(tensor, 0); }

  void bind(mlir::Value argument, Table table) {
    known[argument.getAsOpaquePointer()] = std::move(table);
  }

private:
  const Table *evaluate(mlir::Value tensor, int depth);

  std::map<const void *, std::optional<Table>> known;
};

} // namespace zerocc::graph

#endif // ZEROCC_DIALECTS_GRAPH_EVALUATOR_H
