// The last step of compiling: kernels become machine code and are linked with the runtime.

#ifndef ZEROCC_COMPILER_LINK_LINK_H
#define ZEROCC_COMPILER_LINK_LINK_H

#include "runtime/formats/Plan_generated.h"

#include "mlir/IR/BuiltinOps.h"

#include <filesystem>
#include <string>
#include <vector>

namespace zerocc {

// In this file an empty `cpu` is this machine's processor, and every failure throws an Error.

/// Generates the module's `graph.kernel` ops for `plan.target`, completes `plan` with their launch
/// sizes, cubins and processor, and writes the training binary. A failure leaves `output` whole.
void writeExecutable(mlir::ModuleOp module, plan::PlanT &plan, std::string_view cpu,
                     const std::filesystem::path &output, int64_t gpuArchitecture = 0);

/// Writes the plan with no code, for `--plan_only`.
void writePlan(const plan::PlanT &plan, const std::filesystem::path &output);

/// The running tool and the libraries that it links. A change to any outdates a cached binary.
std::vector<std::filesystem::path> linkInputs(plan::Target target);

/// The name and features of the processor that `cpu` stands for, as a key for cached binaries.
std::string processorIdentity(std::string_view cpu);

} // namespace zerocc

#endif // ZEROCC_COMPILER_LINK_LINK_H
