// Declares the passes that generate code for fused kernels.

#ifndef ZEROCC_PASSES_CODEGEN_PASSES_H
#define ZEROCC_PASSES_CODEGEN_PASSES_H

#include "mlir/Pass/Pass.h"

namespace zerocc::codegen {

#define GEN_PASS_DECL
#include "passes/codegen/Passes.h.inc"

/// How many work items a function of `codegen-host` has.
constexpr llvm::StringLiteral kWorkItemsAttr = "codegen.work_items";

#define GEN_PASS_REGISTRATION
#include "passes/codegen/Passes.h.inc"

} // namespace zerocc::codegen

#endif // ZEROCC_PASSES_CODEGEN_PASSES_H
