// Writes a schedule out as a plan.

#ifndef ZEROCC_COMPILER_EMIT_EMIT_H
#define ZEROCC_COMPILER_EMIT_EMIT_H

#include "compiler/Options.h"

#include "mlir/IR/BuiltinOps.h"

namespace zerocc {

/// Transcribes a verified schedule. It decides nothing.
plan::PlanT emitPlan(mlir::ModuleOp module, const Options &options);

} // namespace zerocc

#endif // ZEROCC_COMPILER_EMIT_EMIT_H
