// Range analysis: bounds on a tensor's elements that hold for all data.

#ifndef ZEROCC_PASSES_GRAPH_INTERVALS_H
#define ZEROCC_PASSES_GRAPH_INTERVALS_H

#include "dialects/graph/Graph.h"

#include <limits>

namespace zerocc {

/// The numbers from `least` to `most`. By default, all.
struct Interval {
  double least = -std::numeric_limits<double>::infinity();
  double most = std::numeric_limits<double>::infinity();

  bool contains(double number) const { return least <= number && number <= most; }
  bool contains(Interval other) const { return least <= other.least && other.most <= most; }
};

/// Bounds the elements of tensors by interval arithmetic, whatever the inputs and the weights are.
class IntervalAnalysis {
public:
  Interval of(mlir::Value tensor);

private:
  Interval ofResult(mlir::Operation *op);

  llvm::DenseMap<mlir::Value, Interval> known;
  int depth = 0;
};

} // namespace zerocc

#endif // ZEROCC_PASSES_GRAPH_INTERVALS_H
