// Which stacks of experts and which routers get LoRA factors: PEFT's `target_parameters`.

#ifndef ZEROCC_COMPILER_IMPORT_ADAPTEDSTACKS_H
#define ZEROCC_COMPILER_IMPORT_ADAPTEDSTACKS_H

#include "compiler/config/CompileFlags.h"
#include "compiler/config/Field.h"

#include "mlir/IR/BuiltinOps.h"

namespace zerocc {

struct AdaptedParameters {
  /// In the model's order. A router takes factors as a linear layer does.
  std::vector<std::string> stacks, routers;

  bool empty() const { return stacks.empty() && routers.empty(); }
  bool operator==(const AdaptedParameters &) const = default;
};

/// Whether a matmul's result chooses experts. To PEFT that is no linear layer.
bool isRouter(mlir::Operation *matmul);

/// `adapter` is the config of one that is continued, or holds nothing.
AdaptedParameters resolveParameters(const LoraFlags &flags, const Field &adapter,
                                    mlir::ModuleOp model);

/// PEFT turns the targets `gate_proj` and `up_proj` into their one stack, with twice the rank and
/// alpha. Returns whether it has, and refuses any other pattern of those.
bool doublesFusedRank(const Field &adapter);

} // namespace zerocc

#endif // ZEROCC_COMPILER_IMPORT_ADAPTEDSTACKS_H
