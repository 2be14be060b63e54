// The states of each bucket, for the passes that declare, read or refresh them.

#ifndef ZEROCC_PASSES_ZERO_BUCKETSTATES_H
#define ZEROCC_PASSES_ZERO_BUCKETSTATES_H

#include "dialects/zero/Zero.h"

#include "llvm/ADT/MapVector.h"

namespace zerocc {

/// What a bucket keeps between steps, and how its copies follow from its storage.
struct BucketStates {
  zero::BucketOp bucket;
  /// `scales` may be null.
  zero::StateOp storage, scales;
  /// In the order in which they are derived: the last is the closest to the whole weights.
  llvm::SmallVector<zero::StateOp> copies, moments;

  zero::StateOp declare(mlir::OpBuilder &builder, zero::Role role, llvm::StringRef suffix,
                        zero::FlatType type);

  /// The whole weights as kernels read them, and as a model's file has them.
  mlir::Value fetch(mlir::ImplicitLocOpBuilder &b);
  mlir::Value fetchToSave(mlir::ImplicitLocOpBuilder &b);

  /// The storage in the training type.
  mlir::Value loadRounded(mlir::ImplicitLocOpBuilder &b);

  /// Stores every copy, given the storage's value rounded to the training type, or cast to FP8.
  void refresh(mlir::ImplicitLocOpBuilder &b, mlir::Value rounded);
};

/// The states of each bucket, by its name.
using StateTable = llvm::MapVector<llvm::StringRef, BucketStates>;
StateTable collectStates(mlir::ModuleOp module);

/// Derives the FP8 copies and the scales of `buckets`, with one collective for them all. `rounded`
/// gives a bucket's shard in the training type, and is asked twice.
void castToFp8(mlir::ImplicitLocOpBuilder &b, llvm::ArrayRef<BucketStates *> buckets,
               llvm::function_ref<mlir::Value(BucketStates &)> rounded);

inline mlir::Value loadState(mlir::ImplicitLocOpBuilder &b, zero::StateOp state) {
  return zero::LoadOp::create(b, state.getType(), state.getName());
}

} // namespace zerocc

#endif // ZEROCC_PASSES_ZERO_BUCKETSTATES_H
