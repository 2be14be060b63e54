// The globals of a module that is being lowered, declared as they are first needed.

#ifndef ZEROCC_PASSES_SCHED_GLOBALS_H
#define ZEROCC_PASSES_SCHED_GLOBALS_H

#include "dialects/sched/Sched.h"

namespace zerocc {

class Globals {
public:
  explicit Globals(mlir::ModuleOp module) : symbols(module) {}

  sched::GlobalOp lookup(llvm::StringRef name) const {
    return symbols.lookup<sched::GlobalOp>(name);
  }

  zero::BucketOp lookupBucket(llvm::StringRef name) const {
    return symbols.lookup<zero::BucketOp>(name);
  }

  /// A buffer that the host fills or reads.
  sched::GlobalOp declare(llvm::StringRef name, mlir::MemRefType type);

  /// Equal data share one global.
  sched::GlobalOp constant(mlir::ElementsAttr data);

private:
  mlir::SymbolTable symbols;
  llvm::DenseMap<mlir::Attribute, sched::GlobalOp> constants;
};

} // namespace zerocc

#endif // ZEROCC_PASSES_SCHED_GLOBALS_H
