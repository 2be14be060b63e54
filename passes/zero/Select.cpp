// `zero-select`: keeps the variant of `@train` that the planner chose.

#include "passes/Passes.h"
#include "passes/Utilities.h"

namespace zerocc {
#define GEN_PASS_DEF_ZEROSELECT
#include "passes/Passes.h.inc"
} // namespace zerocc

using namespace mlir;
using namespace zerocc;

/// Erases the kernels that only the other variants launched.
static void eraseUnlaunchedKernels(ModuleOp module) {
  DenseSet<StringRef> launched;
  module.walk([&](graph::LaunchOp launch) { launched.insert(launch.getKernel()); });

  for (auto kernel : llvm::make_early_inc_range(module.getOps<graph::KernelOp>()))
    if (!launched.contains(kernel.getName()))
      kernel.erase();
}

namespace {

struct Select : zerocc::impl::ZeroSelectBase<Select> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    SmallVector<func::FuncOp> variants = variantsOf(module, kTrainFunction);
    if (variants.size() < 2)
      return;

    auto isChosen = [](func::FuncOp variant) { return zero::kChosenAttr.isOn(variant); };
    if (llvm::count_if(variants, isChosen) != 1) {
      emitError(module.getLoc(), "exactly one variant of @train must be chosen; run --zero-plan");
      return signalPassFailure();
    }

    for (func::FuncOp variant : variants)
      if (zero::kChosenAttr.take(variant))
        variant.setName(kTrainFunction);
      else
        variant.erase();

    eraseUnlaunchedKernels(module);
  }
};

} // namespace
