// Which stacks of experts get LoRA factors: PEFT's `target_parameters`.

#ifndef ZEROCC_COMPILER_IMPORT_ADAPTEDSTACKS_H
#define ZEROCC_COMPILER_IMPORT_ADAPTEDSTACKS_H

#include "compiler/config/CompileFlags.h"
#include "compiler/config/Field.h"

#include "mlir/IR/BuiltinOps.h"

namespace zerocc {

/// In the model's order. `adapter` is the config of one that is continued, or holds nothing.
std::vector<std::string> resolveStacks(const LoraFlags &flags, const Field &adapter,
                                       mlir::ModuleOp model);

} // namespace zerocc

#endif // ZEROCC_COMPILER_IMPORT_ADAPTEDSTACKS_H
