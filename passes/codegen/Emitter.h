// The elemental emitter. Any tensor of a kernel is evaluated on demand at a few of its elements, by
// asking its operands for the elements that those depend on.

#ifndef ZEROCC_PASSES_CODEGEN_EMITTER_H
#define ZEROCC_PASSES_CODEGEN_EMITTER_H

#include "passes/codegen/Index.h"
#include "passes/codegen/Mapping.h"

#include <optional>

namespace zerocc::codegen {

/// `lanes` elements of a tensor, `stride` apart from a row-major `offset`. A reshape changes none
/// of this, so it is free.
struct Elements {
  Index offset;
  int64_t lanes = 1, stride = 1;

  auto operator<=>(const Elements &) const = default;
};

/// The same as an index for each axis, for lanes that run along one axis.
struct Position {
  llvm::SmallVector<Index> indices;
  int64_t lanes = 1;
  /// The axis of the lanes, if there are several.
  size_t axis = 0;

  int64_t lanesAlong(size_t other) const { return axis == other ? lanes : 1; }
};

class Emitter {
public:
  Emitter(Builder &b, graph::KernelOp kernel, const KernelShape &shape, mlir::ValueRange buffers,
          Mapping &mapping);

  void storeRow(mlir::Value row);

private:
  using Value = mlir::Value;
  using Values = llvm::SmallVector<Value>;
  using Shape = llvm::ArrayRef<int64_t>;

  /// A block that is being written, with the values that are known there.
  struct Scope {
    mlir::Block *block;
    bool isLoop;
    /// Whether this is a loop of which the workers of one vector each take a share.
    bool splitsColumns = false;
    std::map<std::pair<void *, Elements>, Value> known = {};
  };

  // Emitter.cpp: scopes, loops and memory.

  /// Stores some columns of one row of each output, in one loop. `alike` differ only in their
  /// start.
  void storeColumns(llvm::ArrayRef<size_t> outputs, const Index &row, RowExtent extent,
                    llvm::ArrayRef<ColumnLoop> alike);

  /// Computes the elements once, outside every loop that they do not vary in.
  Value evaluate(Value tensor, const Elements &elements);
  Value evaluate(Value tensor, const Position &position);
  Value compute(Value tensor, const Elements &elements);
  void remember(Value tensor, const Elements &elements, Value result);
  /// Fills a block of an `scf` op with `body`, and yields what that returns.
  void fill(mlir::Block *block, bool isLoop, llvm::function_ref<Values()> body);
  /// With no `share`, this worker takes every trip.
  Values loop(int64_t trips, std::optional<LoopBounds> share, mlir::ValueRange initial,
              llvm::function_ref<Values(const Index &trip, mlir::ValueRange carried)> body);
  Value load(mlir::BlockArgument input, const Elements &elements);
  void store(size_t output, const Elements &elements, Value value);

  // EmitMovement.cpp: ops that depend on where an element is.

  std::optional<Position> locate(Shape tensorShape, const Elements &elements);
  std::optional<Position> locateFor(mlir::Operation *op, const Elements &elements);
  Elements elementsAt(Shape tensorShape, const Position &position) const;
  Value computePositional(Value tensor, const Elements &elements);
  Value computeNarrower(Value tensor, const Elements &elements);
  Value broadcast(graph::BroadcastOp op, Position position);
  Value transpose(graph::TransposeOp op, const Position &position);
  Value concat(mlir::ValueRange inputs, size_t axis, int64_t start, Position position);
  Value gather(graph::GatherOp op, const Position &position);
  Value random(graph::RandomOp op, const Position &position, int64_t stride);

  // EmitReductions.cpp

  Value reduce(graph::ReduceOp op, const Elements &elements, const Position &position);
  Values reduceRow(llvm::ArrayRef<graph::ReduceOp> group, const Index &row);
  Values reduceColumns(llvm::ArrayRef<graph::ReduceOp> group, int64_t lanes,
                       llvm::function_ref<Elements(const Index &)> elementsOfTrip);
  Values accumulateOver(llvm::ArrayRef<graph::ReduceOp> group, int64_t trips,
                        std::optional<LoopBounds> share, int64_t lanes,
                        llvm::function_ref<Elements(const Index &)> elementsOfTrip);

  Builder &b;
  graph::KernelOp kernel;
  const KernelShape &shape;
  Values buffers;
  Mapping &mapping;
  IndexSpace space;
  /// From the row's block inwards.
  std::vector<Scope> scopes;
};

} // namespace zerocc::codegen

#endif // ZEROCC_PASSES_CODEGEN_EMITTER_H
