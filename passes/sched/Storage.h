// Chooses the buffer of each value of an entry point, so that nothing is copied that need not be.
//
// A buffer for every value would copy each gradient into its bucket and each new weight into its
// state: one more pass over the whole model, and room for both copies. So a value that will become
// part of something else is written there in the first place. That is known only from its users,
// which come later; so the entry point is read backwards once, before any command is made.

#ifndef ZEROCC_PASSES_SCHED_STORAGE_H
#define ZEROCC_PASSES_SCHED_STORAGE_H

#include "passes/Aliasing.h"
#include "passes/sched/Globals.h"

namespace zerocc {

class Storage {
public:
  /// New ops go through `b`, into `target`.
  Storage(mlir::func::FuncOp entry, zero::AxesAttr mesh, mlir::Block &target,
          mlir::ImplicitLocOpBuilder &b, Globals &globals);

  /// The buffer that holds a value which has been computed; null for an absent operand.
  mlir::Value of(mlir::Value value) const { return value ? buffers.at(value) : mlir::Value(); }
  void bind(mlir::Value value, mlir::Value buffer) { buffers[value] = buffer; }

  /// The buffer into which a result is to be written: within what it will be part of, if anything.
  mlir::Value output(mlir::Value result);

  mlir::Value allocate(mlir::MemRefType type, sched::Contents contents, bool host = false);
  mlir::Value get(sched::GlobalOp global);
  mlir::Value view(mlir::Value buffer, int64_t offset, mlir::MemRefType type);
  mlir::Value bytes(mlir::Value buffer, int64_t offset, int64_t count);

  /// For a value that may or may not have been written where it is wanted.
  void copyUnlessInPlace(mlir::Value source, mlir::Value destination);

private:
  /// Where a value ends up: at an offset within another value, or else as a whole state.
  struct Destination {
    mlir::Value whole;
    int64_t offset = 0;
    llvm::StringRef state = {};
  };

  void findDestinations(mlir::Block &block, zero::AxesAttr mesh);
  /// The buffer that a value will have, which its parts may need before it is computed.
  mlir::Value reserve(mlir::Value value);

  mlir::Block &target;
  mlir::ImplicitLocOpBuilder &b;
  Globals &globals;

  llvm::DenseMap<mlir::Value, Destination> destinations;
  llvm::DenseMap<mlir::Value, mlir::Value> buffers, reserved;
  llvm::DenseMap<mlir::Operation *, mlir::Value> gets;
};

} // namespace zerocc

#endif // ZEROCC_PASSES_SCHED_STORAGE_H
