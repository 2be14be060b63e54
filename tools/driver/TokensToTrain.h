// Has a LoRA run also train the special tokens that its model never learnt.

#ifndef ZEROCC_TOOLS_DRIVER_TOKENSTOTRAIN_H
#define ZEROCC_TOOLS_DRIVER_TOKENSTOTRAIN_H

#include "compiler/config/CompileFlags.h"
#include "runtime/data/Documents.h"
#include "runtime/flags/RunFlags.h"
#include "runtime/formats/AddedTokens.h"

#include "mlir/IR/BuiltinOps.h"

namespace zerocc {

/// Adds to `flags.tokens` those that LoRA alone could not teach: the special tokens of the run's
/// data that the model in `folder` never learnt. It tokenises the data, which the binary then finds
/// in the cache.
void addUntrainedTokens(LoraFlags &flags, const runtime::RunFlags &run, mlir::ModuleOp model,
                        const std::string &folder, runtime::DataShape shape,
                        const runtime::AddedTokens &added);

} // namespace zerocc

#endif // ZEROCC_TOOLS_DRIVER_TOKENSTOTRAIN_H
