// Which values share memory. Lowering gives out buffers by these rules, and the planner counts
// activations by them.

#ifndef ZEROCC_PASSES_ALIASING_H
#define ZEROCC_PASSES_ALIASING_H

#include "dialects/zero/Zero.h"

namespace zerocc {

/// What one rank holds of a tensor, a flat buffer or an owned tensor.
mlir::MemRefType bufferTypeOf(mlir::Type type);

/// The operand of which the result of `op` is just another name, or null.
mlir::Value aliasedOperand(mlir::Operation *op, zero::AxesAttr mesh);

/// The operand that `op` may overwrite with its result, or null.
mlir::Value reusableOperand(mlir::Operation *op);

/// The byte offset of each operand of a pack or a row concat within its result; else empty.
llvm::SmallVector<int64_t> partOffsets(mlir::Operation *op);

} // namespace zerocc

#endif // ZEROCC_PASSES_ALIASING_H
