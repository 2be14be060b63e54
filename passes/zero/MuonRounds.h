// The exchanges that bring each of Muon's matrices to one rank and back.

#ifndef ZEROCC_PASSES_ZERO_MUONROUNDS_H
#define ZEROCC_PASSES_ZERO_MUONROUNDS_H

#include "dialects/zero/Zero.h"

namespace zerocc {

/// Orthogonalises every matrix of the buckets, each on one owner. `directions` holds each bucket's
/// momentum direction, and is updated to the results.
void orthogonalizeInRounds(mlir::ImplicitLocOpBuilder &b, mlir::SymbolTable &symbols,
                           llvm::ArrayRef<zero::BucketOp> buckets,
                           llvm::MutableArrayRef<mlir::Value> directions);

} // namespace zerocc

#endif // ZEROCC_PASSES_ZERO_MUONROUNDS_H
