// The last step of compiling: kernels become machine code and join the plan in a runner.

#ifndef ZEROCC_COMPILER_LINK_LINK_H
#define ZEROCC_COMPILER_LINK_LINK_H

#include "runtime/formats/Plan_generated.h"

#include "mlir/IR/BuiltinOps.h"

#include <filesystem>
#include <string>
#include <vector>

namespace zerocc {

// In this file an empty `cpu` is this machine's processor, and every failure throws an Error.

struct LinkOptions {
  std::string cpu;
  /// That of the GPU that was planned for, or 0.
  int64_t gpuArchitecture = 0;
  /// The folders `nvidia` in which pip has installed NVIDIA's packages.
  std::vector<std::filesystem::path> nvidiaPackages;
};

/// Generates the module's `graph.kernel` ops for `plan.target`, completes `plan` with their launch
/// sizes, cubins and processor, and writes the training binary. A failure leaves `output` whole.
void writeExecutable(mlir::ModuleOp module, plan::PlanT &plan, const LinkOptions &options,
                     const std::filesystem::path &output);

/// Writes the plan with no code, for `--plan_only`.
void writePlan(const plan::PlanT &plan, const std::filesystem::path &output);

/// The running tool and the files that it uses. A change to any outdates a cached binary.
std::vector<std::filesystem::path> linkInputs(plan::Target target, const LinkOptions &options);

/// The name and features of the processor that `cpu` stands for, as a key for cached binaries.
std::string processorIdentity(std::string_view cpu);

} // namespace zerocc

#endif // ZEROCC_COMPILER_LINK_LINK_H
