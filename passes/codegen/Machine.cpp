// Sets up LLVM's target machines, and optimises and compiles modules for them.

#include "passes/codegen/Machine.h"

#include "runtime/base/Error.h"

#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/SubtargetFeature.h"

#include <mutex>

namespace zerocc::codegen {

/// The features that a binary checks for when it starts. Its code is allowed no others.
constexpr std::array kCheckedFeatures{
    "sse4.2",     "avx",        "avx2",       "fma",        "f16c",     "bmi",
    "bmi2",       "avx512f",    "avx512vl",   "avx512bw",   "avx512dq", "avx512cd",
    "avx512vbmi", "avx512vnni", "avx512bf16", "avx512fp16", "avxvnni",  "amx-bf16"};

static const llvm::Target &findTarget(const llvm::Triple &triple) {
  static std::once_flag initialized;
  std::call_once(initialized, [] {
    llvm::InitializeAllTargetInfos();
    llvm::InitializeAllTargets();
    llvm::InitializeAllTargetMCs();
    llvm::InitializeAllAsmPrinters();
  });
  std::string error;
  const llvm::Target *target = llvm::TargetRegistry::lookupTarget(triple, error);
  if (!target)
    fail("LLVM cannot generate code for {}: {}", triple.str(), error);
  return *target;
}

Processor Processor::named(std::string_view name) {
  llvm::Triple triple(llvm::sys::getProcessTriple());
  auto describe = [&](llvm::StringRef cpu, llvm::StringRef features) {
    return std::unique_ptr<llvm::MCSubtargetInfo>(
        findTarget(triple).createMCSubtargetInfo(triple, cpu, features));
  };

  Processor processor{.name = std::string(name), .lanes = 8};
  // A virtual machine may hide features that its processor's name implies.
  llvm::SubtargetFeatures overrides;
  if (name.empty()) {
    processor.name = llvm::sys::getHostCPUName();
    for (const auto &feature : llvm::sys::getHostCPUFeatures())
      overrides.AddFeature(feature.first(), feature.second);
  }
  if (!describe("", "")->isCPUStringValid(processor.name) ||
      (triple.isX86() && !name.empty() && !describe(name, "")->checkFeatures("+64bit")))
    fail("--cpu: '{}' is not a known {} processor; give a name that clang's -march takes, and "
         "this machine's is '{}'",
         name, triple.getArchName().str(), llvm::sys::getHostCPUName().str());
  if (!triple.isX86()) {
    processor.machine = {triple.str(), processor.name, overrides.getString()};
    return processor;
  }

  auto description = describe(processor.name, overrides.getString());
  llvm::SubtargetFeatures allowed;
  for (const char *feature : kCheckedFeatures) {
    if (description->checkFeatures(std::string("+") + feature)) {
      processor.features.emplace_back(feature);
      allowed.AddFeature(feature);
    }
  }
  if (description->checkFeatures("+avx"))
    processor.lanes = description->checkFeatures("+avx512f") ? 32 : 16;
  processor.machine = {triple.str(), "x86-64", allowed.getString()};
  return processor;
}

static void optimize(llvm::Module &module, llvm::TargetMachine &machine) {
  // The code is already in vectors. A GPU unrolls to have several loads in flight.
  llvm::PipelineTuningOptions tuning;
  tuning.LoopVectorization = tuning.SLPVectorization = tuning.LoopInterleaving = false;
  tuning.LoopUnrolling = machine.getTargetTriple().isNVPTX();

  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager callGraph;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(&machine, tuning);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(callGraph);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, callGraph, modules);
  builder.buildPerModuleDefaultPipeline(llvm::OptimizationLevel::O2).run(module, modules);
}

std::string compileModule(llvm::Module &module, const Machine &machine) {
  llvm::Triple triple(machine.triple);
  std::unique_ptr<llvm::TargetMachine> target(findTarget(triple).createTargetMachine(
      triple, machine.cpu, machine.features, llvm::TargetOptions(), llvm::Reloc::PIC_));
  module.setTargetTriple(triple);
  module.setDataLayout(target->createDataLayout());
  optimize(module, *target);

  llvm::SmallString<0> code;
  llvm::raw_svector_ostream stream(code);
  llvm::legacy::PassManager passes;
  if (target->addPassesToEmitFile(passes, stream, nullptr,
                                  triple.isNVPTX() ? llvm::CodeGenFileType::AssemblyFile
                                                   : llvm::CodeGenFileType::ObjectFile))
    fail("LLVM cannot write code for {}", machine.triple);
  passes.run(module);
  return std::string(code);
}

} // namespace zerocc::codegen
