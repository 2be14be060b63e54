// Compiles generated kernels into cubins.

#ifndef ZEROCC_PASSES_CODEGEN_CUBINS_H
#define ZEROCC_PASSES_CODEGEN_CUBINS_H

#include "passes/codegen/CudaToolkit.h"

#include "mlir/IR/BuiltinOps.h"

#include <string>
#include <vector>

namespace zerocc::codegen {

struct GpuCode {
  struct Launch {
    uint32_t blocks, threads;
  };
  struct Cubin {
    uint32_t architecture;
    /// `warnings` is what ptxas printed, which includes any spill of registers.
    std::string image, warnings;
  };

  std::vector<Launch> launches;
  std::string ptx;
  std::vector<Cubin> cubins;
};

/// Compiles the module's `graph.kernel` ops to PTX, which any GPU from sm_80 on can load, and to
/// cubins for sm_80, sm_90 and the major version of `architecture`. Failures throw an Error.
GpuCode compileForGpu(mlir::ModuleOp kernels, const CudaToolkit &toolkit, int64_t architecture = 0);

} // namespace zerocc::codegen

#endif // ZEROCC_PASSES_CODEGEN_CUBINS_H
