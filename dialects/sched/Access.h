// Which bytes a command touches: all that streams, placement and verification need to know of it.

#ifndef ZEROCC_DIALECTS_SCHED_ACCESS_H
#define ZEROCC_DIALECTS_SCHED_ACCESS_H

#include "dialects/sched/Sched.h"

namespace zerocc::sched {

int64_t bytesOf(mlir::ShapedType type);
inline int64_t bytesOf(mlir::Value value) {
  return bytesOf(llvm::cast<mlir::ShapedType>(value.getType()));
}

inline int64_t elementsOf(mlir::Value buffer) {
  return llvm::cast<mlir::ShapedType>(buffer.getType()).getNumElements();
}

/// Bytes of one `sched.alloc` or `sched.global`.
struct Extent {
  mlir::Operation *buffer;
  int64_t begin, end;

  bool overlaps(const Extent &other) const {
    return buffer == other.buffer && begin < other.end && other.begin < end;
  }
};

struct Access {
  Extent extent;
  bool writes;
};

/// Whether the order of two commands matters: one writes bytes that the other touches.
bool conflict(llvm::ArrayRef<Access> first, llvm::ArrayRef<Access> second);

/// Traces values through their views to the buffers beneath.
class Accesses {
public:
  explicit Accesses(mlir::ModuleOp module) : symbols(module) {}

  Extent extentOf(mlir::Value value) const;
  zero::Place placeOf(mlir::Value value) const;

  /// Reads come before writes.
  llvm::SmallVector<Access> of(mlir::Operation *command) const;

  /// The place furthest from the device that a command touches.
  zero::Place furthestPlace(mlir::Operation *command) const;

private:
  mlir::SymbolTable symbols;
};

/// What `sched.alloc` and `sched.global` have in common.
struct BufferInfo {
  explicit BufferInfo(mlir::Operation *buffer);

  /// The room that it takes in an arena.
  int64_t alignedBytes() const;

  int64_t bytes;
  Contents contents;
  zero::Place place;
  std::optional<int64_t> offset;
};

} // namespace zerocc::sched

#endif // ZEROCC_DIALECTS_SCHED_ACCESS_H
