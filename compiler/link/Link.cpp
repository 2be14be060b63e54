// Generates a plan's code, and joins both to a runner.

#include "compiler/link/Link.h"

#include "compiler/link/Runner.h"
#include "compiler/link/SharedLibrary.h"
#include "passes/codegen/Cubins.h"
#include "passes/codegen/HostObject.h"
#include "runtime/base/Error.h"
#include "runtime/base/File.h"
#include "runtime/formats/Binary.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"

namespace fs = std::filesystem;
using namespace zerocc::codegen;

namespace zerocc {

static std::string serialize(const plan::PlanT &plan) {
  flatbuffers::FlatBufferBuilder builder;
  plan::FinishPlanBuffer(builder, plan::Plan::Pack(builder, &plan));
  return {reinterpret_cast<const char *>(builder.GetBufferPointer()), builder.GetSize()};
}

/// Returns the kernels as a shared library.
static std::string addHostCode(mlir::ModuleOp module, const Processor &processor,
                               plan::PlanT &plan) {
  plan.cpu = processor.name;
  plan.cpu_features = processor.features;

  HostObject object(processor);
  for (auto [kernel, workItems] : llvm::zip_equal(plan.kernels, object.addKernels(module)))
    kernel->work_items = workItems;
  return linkSharedLibrary(object.finish());
}

static void addGpuCode(const GpuCode &code, plan::PlanT &plan) {
  plan.ptx = code.ptx;
  for (auto [kernel, launch] : llvm::zip_equal(plan.kernels, code.launches)) {
    kernel->blocks = launch.blocks;
    kernel->threads = launch.threads;
  }

  plan.cubins.clear();
  for (const GpuCode::Cubin &cubin : code.cubins) {
    if (!cubin.warnings.empty())
      warn("some kernels may be slow on sm_{}:\n{}", cubin.architecture,
           llvm::StringRef(cubin.warnings).rtrim().str());
    auto &stored = plan.cubins.emplace_back(std::make_unique<plan::CubinT>());
    stored->architecture = cubin.architecture;
    stored->image.assign(cubin.image.begin(), cubin.image.end());
  }
}

void writeExecutable(mlir::ModuleOp module, plan::PlanT &plan, const LinkOptions &options,
                     const fs::path &output) {
  Processor processor = Processor::named(options.cpu);
  std::optional<CudaToolkit> toolkit;
  if (plan.target == plan::Target::Cuda)
    toolkit = CudaToolkit::find(options.nvidiaPackages);

  Runner runner(plan.target);
  if (toolkit) {
    addGpuCode(compileForGpu(module, *toolkit, options.gpuArchitecture), plan);
    runner.setLibraryFolders(toolkit->libraryFolders);
  } else {
    runner.fill(ZEROCC_KERNEL_SECTION, addHostCode(module, processor, plan));
    runner.setLibraryFolders({Runner::folder()});
  }

  runner.fill(ZEROCC_PLAN_SECTION, serialize(plan));
  runner.write(output);
}

void writePlan(const plan::PlanT &plan, const fs::path &output) {
  writeFile(output, serialize(plan));
}

std::vector<fs::path> linkInputs(plan::Target target, const LinkOptions &options) {
  std::vector<fs::path> inputs{llvm::sys::fs::getMainExecutable(nullptr, nullptr)};
  if (target == plan::Target::Cuda) {
    CudaToolkit toolkit = CudaToolkit::find(options.nvidiaPackages);
    llvm::append_values(inputs, toolkit.ptxas, toolkit.libdevice);
  }
  inputs.push_back(Runner::pathFor(target));
  return inputs;
}

std::string processorIdentity(std::string_view cpu) {
  Processor processor = Processor::named(cpu);
  return processor.name + ":" + llvm::join(processor.features, ",");
}

} // namespace zerocc
