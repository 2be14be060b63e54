// Finds NVIDIA's assembler and libraries.

#ifndef ZEROCC_PASSES_CODEGEN_CUDATOOLKIT_H
#define ZEROCC_PASSES_CODEGEN_CUDATOOLKIT_H

#include <filesystem>
#include <vector>

namespace zerocc::codegen {

struct CudaToolkit {
  /// The one among pip's `packages`, which the extra `cuda` installs; or else the one at CUDA_HOME;
  /// or else the one that zerocc was built with. Throws an Error if there is none.
  static CudaToolkit find(const std::vector<std::filesystem::path> &packages = {});

  std::filesystem::path ptxas, libdevice;
  /// Where a binary should look for cuBLASLt, NVRTC, NCCL and cuDNN.
  std::vector<std::filesystem::path> libraryFolders;
};

} // namespace zerocc::codegen

#endif // ZEROCC_PASSES_CODEGEN_CUDATOOLKIT_H
