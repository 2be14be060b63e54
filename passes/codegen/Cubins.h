// Compiles generated kernels into cubins.

#ifndef ZEROCC_PASSES_CODEGEN_CUBINS_H
#define ZEROCC_PASSES_CODEGEN_CUBINS_H

#include "mlir/IR/BuiltinOps.h"

#include <filesystem>
#include <string>
#include <vector>

namespace zerocc::codegen {

/// The parts of the CUDA toolkit that code generation uses.
struct CudaToolkit {
  /// The one at CUDA_HOME, or else the one that zerocc was built with. Throws an Error if there is
  /// none.
  static CudaToolkit find();

  std::filesystem::path root, ptxas, libdevice;
};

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
