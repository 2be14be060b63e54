// What the loops of a kernel look like, read from its body before any code is written.

#ifndef ZEROCC_PASSES_CODEGEN_KERNELSHAPE_H
#define ZEROCC_PASSES_CODEGEN_KERNELSHAPE_H

#include "dialects/graph/Graph.h"

#include "llvm/ADT/MapVector.h"

#include <map>
#include <set>

namespace zerocc::codegen {

struct VectorRules {
  /// The most lanes in a vector; a power of two.
  int64_t lanes;
  /// Whether a vector should start at a multiple of its lanes, even if that makes it narrower.
  bool aligned;
};

/// `trips` vectors of `lanes` columns each, from `start`.
struct ColumnLoop {
  int64_t start, trips, lanes;
};

/// What one of a kernel's rows holds of an output: `lines` runs of its last axis, such as the heads
/// of a token. There are several only where the outputs differ in that number.
struct RowExtent {
  int64_t lines, width;

  auto operator<=>(const RowExtent &) const = default;
};

/// Whether the elements that `op` combines lie side by side, as along the last axis.
bool reducesRows(graph::ReduceOp op);
int64_t reducedLength(graph::ReduceOp op);

class KernelShape {
public:
  KernelShape(graph::KernelOp kernel, VectorRules rules);

  int64_t rows() const { return rowCount; }
  bool hasRowReduction() const { return longestReduction > 0; }
  /// The most trips of any loop that stores outputs, and of any that reduces a row.
  int64_t storeTrips() const { return longestStore; }
  int64_t reductionTrips() const { return longestReduction; }
  /// The length of the longest reduction along another axis.
  int64_t columnTrips() const { return longestColumn; }

  /// The positions of the outputs, by their extent.
  using Outputs =
      llvm::MapVector<RowExtent, llvm::SmallVector<size_t>, std::map<RowExtent, unsigned>>;
  const Outputs &outputsByExtent() const { return outputs; }

  /// Covers the `width` columns of `tensors` with loops, none of which crosses the joint of a
  /// concat. A range that the lanes do not divide ends in one narrower vector.
  llvm::SmallVector<ColumnLoop> columnLoops(mlir::ValueRange tensors, int64_t width) const;

  /// The reductions that can share a loop with `op`, itself included.
  llvm::SmallVector<graph::ReduceOp> companions(graph::ReduceOp op) const;

private:
  struct Facts {
    /// The columns at which some concat passes from one input to the next.
    std::set<int64_t> joints;
    /// The longest chain of reductions behind the value. Equal depths imply independence.
    int depth = 0;
  };

  std::set<int64_t> findJoints(mlir::Operation *op) const;
  int64_t mostTrips(mlir::ValueRange tensors, int64_t width) const;

  VectorRules rules;
  llvm::DenseMap<mlir::Value, Facts> facts;
  llvm::SmallVector<graph::ReduceOp> reductions;
  Outputs outputs;
  int64_t rowCount = 0, longestStore = 0, longestReduction = 0, longestColumn = 0;
};

} // namespace zerocc::codegen

#endif // ZEROCC_PASSES_CODEGEN_KERNELSHAPE_H
