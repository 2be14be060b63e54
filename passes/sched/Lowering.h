// Turns the ops of one entry point into commands.

#ifndef ZEROCC_PASSES_SCHED_LOWERING_H
#define ZEROCC_PASSES_SCHED_LOWERING_H

#include "passes/sched/Storage.h"

namespace zerocc {

/// Writes the commands of one entry point into a new block. LowerGraph.cpp and LowerZero.cpp hold
/// the rule for each op.
class EntryLowering {
public:
  EntryLowering(mlir::func::FuncOp entry, mlir::Block &target, Globals &globals,
                zero::AxesAttr mesh);

  mlir::LogicalResult lower(mlir::Block &block);

private:
  // Each fails, with no message, on an op that is not its own.
  mlir::LogicalResult lowerGraphOp(mlir::Operation *op);
  mlir::LogicalResult lowerZeroOp(mlir::Operation *op);

  mlir::LogicalResult lowerLoop(mlir::scf::ForOp loop);
  mlir::LogicalResult lowerInput(graph::InputOp input);
  void lowerCall(graph::LibraryCall call);
  void lowerParts(mlir::Operation *op);
  void lowerCollective(zero::Collective op);
  void lowerUpdate(zero::UpdateOp update);
  void addToNorm(mlir::Value gradient);
  void lowerQuantize(zero::QuantizeOp op);
  void lowerMaxima(zero::MaximaOp op);
  void lowerCast(zero::CastOp op);
  mlir::Value startsOfTensors(llvm::StringRef bucket);
  void lowerToOwners(zero::ToOwnersOp op);
  void lowerFromOwners(zero::FromOwnersOp op);
  mlir::LogicalResult lowerOnOwner(zero::OnOwnerOp op);
  void exchange(llvm::ArrayRef<mlir::Value> sources, llvm::ArrayRef<mlir::Value> destinations,
                llvm::ArrayRef<sched::ExchangeOp::Transfer> transfers, mlir::ArrayAttr parameters);

  /// Makes the seed and the statistics of an entry point that runs micro-batches.
  void beginStep(int64_t words);
  /// Leaves the scores of all ranks' rows where the host reads them.
  void keepScores(mlir::Value allStatistics);
  /// One of the records that the host shares with the device.
  mlir::Value record(llvm::StringRef name);
  mlir::Value expectedCount();
  /// For a small buffer that no later command of the entry point changes.
  mlir::Value copyToHost(mlir::Value buffer);
  llvm::SmallVector<mlir::Value> inputs(mlir::ValueRange values);
  llvm::SmallVector<mlir::Value> outputs(mlir::ValueRange results);

  mlir::ImplicitLocOpBuilder b;
  Globals &globals;
  zero::AxesAttr mesh;
  Storage storage;
  int64_t worldSize, accumulation;
  /// How many of the statistics' last words are scores.
  int64_t scoreWords = 0;
  mlir::Value seed, statistics;
  llvm::DenseMap<mlir::Value, mlir::Value> hostCopies;
};

} // namespace zerocc

#endif // ZEROCC_PASSES_SCHED_LOWERING_H
