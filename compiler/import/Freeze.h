// Which parameters `--finetuning_type freeze` leaves to be trained.

#ifndef ZEROCC_COMPILER_IMPORT_FREEZE_H
#define ZEROCC_COMPILER_IMPORT_FREEZE_H

#include "compiler/config/CompileFlags.h"

#include "mlir/IR/BuiltinOps.h"

namespace zerocc {

/// Marks as frozen every parameter that the flags do not choose.
void freezeAllBut(const FreezeFlags &flags, mlir::ModuleOp model);

/// For a job that only evaluates. A plan must train something, and this costs the least.
void freezeAllButLastVector(mlir::ModuleOp model);

} // namespace zerocc

#endif // ZEROCC_COMPILER_IMPORT_FREEZE_H
