// Looks for the parts of CUDA 13 in pip's packages and in an installed toolkit.

#include "passes/codegen/CudaToolkit.h"

#include "runtime/base/Environment.h"
#include "runtime/base/Error.h"

#include "llvm/Support/FileSystem.h"

namespace fs = std::filesystem;

namespace zerocc::codegen {

constexpr const char *kPtxas = "bin/ptxas", *kLibdevice = "nvvm/libdevice/libdevice.10.bc";

static bool isThere(const fs::path &path) { return llvm::sys::fs::exists(path.string()); }

static void addFolder(CudaToolkit &toolkit, const fs::path &folder) {
  if (isThere(folder) && !llvm::is_contained(toolkit.libraryFolders, folder))
    toolkit.libraryFolders.push_back(folder);
}

/// The packages may be spread over several folders, as when the system's Python has PyTorch's.
static std::optional<CudaToolkit> findInPackages(const std::vector<fs::path> &packages) {
  CudaToolkit toolkit;
  for (const fs::path &folder : packages) {
    if (toolkit.ptxas.empty() && isThere(folder / "cu13" / kPtxas))
      toolkit.ptxas = folder / "cu13" / kPtxas;
    if (toolkit.libdevice.empty() && isThere(folder / "cu13" / kLibdevice))
      toolkit.libdevice = folder / "cu13" / kLibdevice;
    for (const char *libraries : {"cu13/lib", "cudnn/lib", "nccl/lib"})
      addFolder(toolkit, folder / libraries);
  }

  if (toolkit.ptxas.empty() || toolkit.libdevice.empty())
    return std::nullopt;
  return toolkit;
}

CudaToolkit CudaToolkit::find(const std::vector<fs::path> &packages) {
  fs::path root = ZEROCC_CUDA_ROOT;
  if (root.empty())
    fail("this zerocc was built without CUDA; pass --target cpu, or install the CUDA 13 toolkit "
         "and build it again with -DZEROCC_CUDA=ON");

  // These come first, since on a cluster CUDA_HOME often leads to an older CUDA.
  if (std::optional<CudaToolkit> installed = findInPackages(packages))
    return *installed;

  if (std::string home = environment("CUDA_HOME"); !home.empty())
    root = fs::absolute(home);
  CudaToolkit toolkit{.ptxas = root / kPtxas, .libdevice = root / kLibdevice};
  for (const fs::path &part : {toolkit.ptxas, toolkit.libdevice})
    if (!isThere(part))
      fail("{}: is missing; run pip install 'zerocc[cuda]', or set CUDA_HOME to a CUDA 13 toolkit",
           part.string());

  // NCCL and cuDNN need not be in the toolkit's folders.
  for (const fs::path &folder :
       {fs::path(ZEROCC_NCCL_FOLDER), fs::path(ZEROCC_CUDNN_FOLDER), root / "lib64", root / "lib"})
    addFolder(toolkit, folder);
  return toolkit;
}

} // namespace zerocc::codegen
