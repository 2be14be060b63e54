// zerocc-cuda-recorder PLAN FOLDER GPUS [run flags]
//
// A training binary for the plan, on stand-ins that record each rank's calls in FOLDER and run no
// work. test/runs/test_cuda_contract.py judges the calls.

#include "runtime/train/Run.h"
#include "test/cuda/fake/Machine.h"
#include "test/cuda/fake/Trace.h"

#include <nvtx3/nvToolsExt.h>

using namespace zerocc;

namespace {

int pushRange(const char *name) { return fake::record({{"name", std::string(name)}}); }
int popRange() { return fake::record(); }

/// Attaches to NVTX as a profiler does.
int attachToNvtx(NvtxGetExportTableFunc_t exportTable) {
  NvtxFunctionTable table = nullptr;
  unsigned size = 0;
  static_cast<const NvtxExportTableCallbacks *>(exportTable(NVTX_ETID_CALLBACKS))
      ->GetModuleFunctionTable(NVTX_CB_MODULE_CORE, &table, &size);
  *table[NVTX_CBID_CORE_RangePushA] = reinterpret_cast<NvtxFunctionPointer>(pushRange);
  *table[NVTX_CBID_CORE_RangePop] = reinterpret_cast<NvtxFunctionPointer>(popRange);
  return 1;
}

/// `--plan_only` leaves out the kernels' code and grids, and takes a fraction of the time.
flatbuffers::DetachedBuffer withEmptyKernels(const plan::Plan &original) {
  std::unique_ptr<plan::PlanT> plan(original.UnPack());
  plan->cubins.clear();
  plan->cubins.push_back(
      std::make_unique<plan::CubinT>(plan::CubinT{.architecture = 90, .image = {90}}));
  for (const std::unique_ptr<plan::KernelT> &kernel : plan->kernels) {
    kernel->blocks = kernel->threads = 1;
    fake::machine.cubinKernels[kernel->name] = nullptr;
  }
  for (const plan::Entry *entry : plan::items(original.entries()))
    for (const plan::Section *section : plan::items(entry->sections()))
      for (const plan::Op *op : plan::items(section->ops()))
        if (const plan::Launch *launch = op->command_as_Launch())
          fake::machine.bufferCounts[plan->kernels[launch->kernel()]->name] =
              launch->buffers()->size();
  flatbuffers::FlatBufferBuilder builder;
  plan::FinishPlanBuffer(builder, plan::Plan::Pack(builder, plan.get()));
  return builder.Release();
}

} // namespace

int main(int argc, char **argv) try {
  constexpr int kOwnArguments = 3;
  if (argc <= kOwnArguments)
    throw std::invalid_argument("usage: zerocc-cuda-recorder PLAN FOLDER GPUS [run flags]");
  flatbuffers::DetachedBuffer bytes = withEmptyKernels(*plan::PlanFile(argv[1]));
  fake::traceFolder = argv[2];
  fake::machine.gpus.resize(std::stoi(argv[3]));
  InitializeInjectionNvtx2_fnptr = attachToNvtx;
  if (auto flags = runtime::parseRunFlags(argc - kOwnArguments, argv + kOwnArguments))
    runtime::runTraining(*plan::GetPlan(bytes.data()), *flags, runtime::createBackend);
  return 0;
} catch (const std::exception &error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
