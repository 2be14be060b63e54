// Links GPU code with libdevice, and assembles its PTX for each architecture.

#include "passes/codegen/Cubins.h"

#include "passes/codegen/Lowering.h"
#include "passes/codegen/Machine.h"
#include "passes/codegen/Passes.h"
#include "passes/codegen/Tool.h"
#include "runtime/base/Error.h"
#include "runtime/base/File.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "llvm/IR/Intrinsics.h"
#include "llvm/IR/Module.h"
#include "llvm/IRReader/IRReader.h"
#include "llvm/Linker/Linker.h"
#include "llvm/Support/SourceMgr.h"

#include <future>

namespace zerocc::codegen {

/// The PTX is written for the first, and assembled for each.
static std::vector<uint32_t> architecturesFor(int64_t planned) {
  // A cubin also runs on the later GPUs of its major version.
  std::vector<uint32_t> architectures{80, 90};
  for (uint32_t blackwell : {100, 120})
    if (planned / 10 == blackwell / 10)
      architectures.push_back(blackwell);
  return architectures;
}

static void linkLibdevice(llvm::Module &module, const std::filesystem::path &path) {
  // Libdevice's sqrtf is approximate unless nvcc tells it otherwise.
  if (llvm::Function *sqrt = module.getFunction("__nv_sqrtf")) {
    sqrt->replaceAllUsesWith(llvm::Intrinsic::getOrInsertDeclaration(&module, llvm::Intrinsic::sqrt,
                                                                     sqrt->getReturnType()));
    sqrt->eraseFromParent();
  }

  llvm::SMDiagnostic error;
  auto library = llvm::getLazyIRFileModule(path.string(), error, module.getContext());
  if (!library)
    fail("{}: cannot read it: {}; set CUDA_HOME to a CUDA 13 toolkit", path.string(),
         error.getMessage().str());
  module.setTargetTriple(library->getTargetTriple());
  module.setDataLayout(library->getDataLayout());
  if (llvm::Linker::linkModules(module, std::move(library), llvm::Linker::LinkOnlyNeeded))
    fail("{}: cannot link it; set CUDA_HOME to a CUDA 13 toolkit", path.string());

  for (llvm::Function &function : module) {
    if (function.getCallingConv() == llvm::CallingConv::PTX_Kernel)
      continue;
    if (!function.isDeclaration())
      function.setLinkage(llvm::GlobalValue::InternalLinkage);
    else if (function.getName().starts_with("__nv_"))
      fail("{}: does not define {}; set CUDA_HOME to a CUDA 13 toolkit", path.string(),
           function.getName().str());
  }
}

static GpuCode::Cubin assemble(const std::string &ptx, uint32_t architecture,
                               const std::filesystem::path &ptxas) {
  ScratchFolder scratch;
  std::string source = scratch / "kernels.ptx", image = scratch / "kernels.cubin";
  writeFile(source, ptx);
  std::string warnings = runTool(
      {ptxas, fmt::format("-arch=sm_{}", architecture), "--warn-on-spills", source, "-o", image});
  return {architecture, std::string(MappedFile(image).bytes()), warnings};
}

GpuCode compileForGpu(mlir::ModuleOp kernels, const CudaToolkit &toolkit, int64_t architecture) {
  std::vector<uint32_t> architectures = architecturesFor(architecture);
  GpuCode result;
  mlir::OwningOpRef<mlir::ModuleOp> code = generateKernels(kernels, createCodegenGpu());
  code->walk([&](mlir::gpu::GPUFuncOp function) {
    result.launches.push_back({static_cast<uint32_t>(function.getKnownGridSizeAttr()[0]),
                               static_cast<uint32_t>(function.getKnownBlockSizeAttr()[0])});
  });

  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> module = lowerGpuCode(*code, context);
  linkLibdevice(*module, toolkit.libdevice);
  result.ptx = compileModule(
      *module, {"nvptx64-nvidia-cuda", fmt::format("sm_{}", architectures.front()), "+ptx80"});

  std::vector<std::future<GpuCode::Cubin>> running;
  running.reserve(architectures.size());
  for (uint32_t each : architectures)
    running.push_back(std::async(std::launch::async, assemble, result.ptx, each, toolkit.ptxas));
  for (auto &cubin : running)
    result.cubins.push_back(cubin.get());
  return result;
}

} // namespace zerocc::codegen
