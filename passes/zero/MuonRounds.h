// The exchanges that bring each of Muon's matrices to one rank and back.

#ifndef ZEROCC_PASSES_ZERO_MUONROUNDS_H
#define ZEROCC_PASSES_ZERO_MUONROUNDS_H

#include "dialects/zero/Zero.h"

namespace zerocc {

/// For each shape among `matrices`, how many of them share their matmuls. A batch's size may change
/// its bits, so a reproducible run takes them one at a time.
llvm::MapVector<mlir::RankedTensorType, int64_t>
chooseMuonBatches(llvm::ArrayRef<mlir::RankedTensorType> matrices, int64_t ranks,
                  bool reproducible);

/// Replaces each bucket's direction by one whose matrices are orthogonalised.
void orthogonalizeInRounds(mlir::ImplicitLocOpBuilder &b, mlir::SymbolTable &symbols,
                           llvm::ArrayRef<zero::BucketOp> buckets,
                           llvm::MutableArrayRef<mlir::Value> directions, bool reproducible);

} // namespace zerocc

#endif // ZEROCC_PASSES_ZERO_MUONROUNDS_H
