// Links a plan, its generated code and the runtime into an executable.

#include "compiler/link/Link.h"

#include "compiler/link/Libraries.h"
#include "passes/codegen/Cubins.h"
#include "passes/codegen/HostObject.h"
#include "passes/codegen/Tool.h"
#include "runtime/base/Error.h"
#include "runtime/base/File.h"
#include "runtime/formats/Plan.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FileUtilities.h"

#include <fstream>
#include <unistd.h>

namespace fs = std::filesystem;
using namespace zerocc::codegen;

namespace zerocc {

static fs::path runningTool() { return llvm::sys::fs::getMainExecutable(nullptr, nullptr); }

static std::vector<fs::path> runtimeArchives(plan::Target target) {
  std::vector<fs::path> archives;
  for (std::string_view name : target == plan::Target::Cpu ? kCpuArchives : kCudaArchives)
    archives.push_back(runningTool().parent_path().parent_path() / "lib" / name);
  return archives;
}

static flatbuffers::DetachedBuffer serialize(const plan::PlanT &plan) {
  flatbuffers::FlatBufferBuilder builder;
  plan::FinishPlanBuffer(builder, plan::Plan::Pack(builder, &plan));
  return builder.Release();
}

static void addHostCode(mlir::ModuleOp module, const Processor &processor, HostObject &object,
                        plan::PlanT &plan) {
  plan.cpu = processor.name;
  plan.cpu_features = processor.features;
  for (auto [kernel, workItems] : llvm::zip_equal(plan.kernels, object.addKernels(module)))
    kernel->work_items = workItems;
}

static void addGpuCode(mlir::ModuleOp module, int64_t architecture, plan::PlanT &plan) {
  GpuCode code = compileForGpu(module, CudaToolkit::find(), architecture);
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

static void runLinker(const fs::path &object, plan::Target target, const fs::path &executable) {
  // Hiding the static libstdc++ keeps it apart from the shared one that vendor libraries load.
  std::vector<std::string> arguments{std::string(kLinker),
                                     "-fuse-ld=lld",
                                     "-pthread",
                                     "-static-libstdc++",
                                     "-static-libgcc",
                                     "-Wl,--gc-sections,--as-needed,--exclude-libs=ALL",
                                     "-o",
                                     executable,
                                     object};
  for (const fs::path &archive : runtimeArchives(target)) {
    if (!llvm::sys::fs::exists(archive.string()))
      fail("{}: is missing; keep zerocc's 'lib' folder beside its 'bin'", archive.string());
    arguments.push_back(archive);
  }
  for (std::string_view library : target == plan::Target::Cpu ? kCpuLibraries : kCudaLibraries)
    arguments.emplace_back(library);
  if (target == plan::Target::Cuda) {
    for (const char *name : {"lib64", "lib"}) {
      std::string folder = CudaToolkit::find().root / name;
      llvm::append_values(arguments, "-L", folder, "-Xlinker", "-rpath", "-Xlinker", folder);
    }
  }
  runTool(arguments);
}

void writeExecutable(mlir::ModuleOp module, plan::PlanT &plan, std::string_view cpu,
                     const fs::path &output, int64_t gpuArchitecture) {
  Processor processor = Processor::named(cpu);
  HostObject object(processor);
  if (plan.target == plan::Target::Cpu)
    addHostCode(module, processor, object, plan);
  else
    addGpuCode(module, gpuArchitecture, plan);
  flatbuffers::DetachedBuffer bytes = serialize(plan);
  object.addBytes("zerocc_plan", {bytes.data(), bytes.size()}, plan::kPlanSection);

  ScratchFolder scratch;
  writeFile(scratch / "generated.o", object.finish());
  // Renaming within a folder is atomic. No absolute path reads as an option of the linker.
  std::string partial = fmt::format("{}.partial-{}", fs::absolute(output).string(), getpid());
  llvm::FileRemover remover(partial);
  if (std::ofstream(partial)) {
    runLinker(scratch / "generated.o", plan.target, partial);
    if (std::rename(partial.c_str(), output.c_str()) == 0)
      return;
  }
  fail("{}: cannot write it: {}; choose another path for -o", output.string(),
       std::strerror(errno));
}

void writePlan(const plan::PlanT &plan, const fs::path &output) {
  flatbuffers::DetachedBuffer bytes = serialize(plan);
  writeFile(output, {reinterpret_cast<const char *>(bytes.data()), bytes.size()});
}

std::vector<fs::path> linkInputs(plan::Target target) {
  std::vector<fs::path> inputs = runtimeArchives(target);
  inputs.push_back(runningTool());
  if (target == plan::Target::Cuda) {
    CudaToolkit toolkit = CudaToolkit::find();
    llvm::append_values(inputs, toolkit.ptxas, toolkit.libdevice);
  }
  return inputs;
}

std::string processorIdentity(std::string_view cpu) {
  Processor processor = Processor::named(cpu);
  return processor.name + ":" + llvm::join(processor.features, ",");
}

} // namespace zerocc
