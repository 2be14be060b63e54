// The rank mesh and the dialect's enums, for code that needs no op.

#ifndef ZEROCC_DIALECTS_ZERO_MESH_H
#define ZEROCC_DIALECTS_ZERO_MESH_H

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/DialectImplementation.h"

#include "dialects/zero/ZeroEnums.h.inc"

namespace zerocc::zero {

struct Axis {
  AxisKind kind;
  int64_t size;

  bool operator==(const Axis &) const = default;
};

// NOLINTNEXTLINE(readability-identifier-naming): LLVM finds it by this name
inline llvm::hash_code hash_value(Axis axis) { return llvm::hash_combine(axis.kind, axis.size); }

/// Rank r is member (r / stride) % size of the group of ranks that differ from it only there.
struct RankGroup {
  int64_t stride = 1, size = 1;

  int64_t indexOf(int64_t rank) const { return rank / stride % size; }
  /// The member at `index` of the group that `rank` is in.
  int64_t member(int64_t rank, int64_t index) const {
    return rank + (index - indexOf(rank)) * stride;
  }
};

} // namespace zerocc::zero

#endif // ZEROCC_DIALECTS_ZERO_MESH_H
