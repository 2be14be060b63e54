// Decides which values of a block are stored, and which of those share a kernel.

#ifndef ZEROCC_PASSES_GRAPH_FUSIONPLAN_H
#define ZEROCC_PASSES_GRAPH_FUSIONPLAN_H

#include "dialects/graph/Graph.h"

namespace zerocc {

class FusionPlan {
public:
  /// One kernel. It computes its values from `inputs`, which are in memory.
  struct Group {
    llvm::SetVector<mlir::Value> values, inputs;
    /// The kernel runs just before this op, and after the groups before it.
    mlir::Operation *before = nullptr;
    int64_t depth = 0;
  };

  explicit FusionPlan(mlir::Block &block);

  llvm::ArrayRef<Group> getGroups() const { return groups; }
  /// Whether `op` ends up inside kernels, rather than staying in the block.
  bool isComputed(mlir::Operation *op) const { return computed.contains(op); }
  /// Whether anything outside its own kernel reads a group's value.
  bool escapes(mlir::Value value) const { return escaping.contains(value); }

private:
  void findComputedOps(mlir::Block &block);
  void chooseStoredValues(mlir::Block &block);
  void store(mlir::Value value);
  int64_t measureDepth(mlir::Operation *op) const;
  /// The elements that computing `value` loads from memory.
  int64_t countLoads(mlir::Value value) const;
  void formGroups(mlir::Block &block);
  /// Whether `later` computes other heads from an input of `group`, and could do so at once.
  bool isSibling(const Group &group, const Group &later) const;
  void mergeSiblings();
  void addToGroup(mlir::Value value, size_t firstOfPhase, size_t firstOpen);
  /// Whether a kernel that runs before some library call can already compute `value`, and would
  /// otherwise store something as large just for it.
  bool savesAStore(const Group &group, mlir::Value value, llvm::ArrayRef<mlir::Value> inputs) const;

  bool isInMemory(mlir::Value value) const {
    return !isComputed(value.getDefiningOp()) || stored.contains(value);
  }
  /// Calls `visit` on each value in memory that computing `value` reads. `sameRow` tells whether a
  /// row of `value` reads only its own row of that.
  void forEachInput(mlir::Value value,
                    llvm::function_ref<void(mlir::Value input, bool sameRow)> visit) const;

  llvm::DenseSet<mlir::Operation *> computed;
  llvm::DenseSet<mlir::Value> stored, escaping;
  llvm::DenseMap<mlir::Value, int64_t> depths;
  llvm::DenseMap<mlir::Value, size_t> groupOf;
  llvm::SmallVector<Group, 0> groups;
};

} // namespace zerocc

#endif // ZEROCC_PASSES_GRAPH_FUSIONPLAN_H
