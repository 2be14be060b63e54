// `graph-choose-attention`: keeps off cuDNN the attention that it would refuse when training
// starts, and likewise grouped matmuls off CUTLASS.

#include "dialects/graph/LibraryCall.h"
#include "passes/Costs.h"
#include "passes/OptionTable.h"
#include "passes/Passes.h"

namespace zerocc {
#define GEN_PASS_DEF_GRAPHCHOOSEATTENTION
#include "passes/Passes.h.inc"
} // namespace zerocc

using namespace mlir;
using namespace zerocc;
using namespace zerocc::graph;

namespace {

struct ChooseAttention : ConfiguredPass<zerocc::impl::GraphChooseAttentionBase<ChooseAttention>> {
  explicit ChooseAttention(const StepOptions &options = {})
      : ConfiguredPass(options, {"architecture", "reproducible", "tiled-attention"}) {}

  kernels::Refusal whyTiled(LibraryCall call) const {
    kernels::Call described = CallParts{call.getKernelName(), call.getNamedInputs(),
                                        call.getNamedOutputs(), call.getOptions()}
                                  .describe();
    return call.getDefinition().whyNotVendorKernel(
        described, static_cast<int>(options.architecture), options.reproducible);
  }

  template <typename OpTy>
  void choose(OpTy op) {
    kernels::Refusal reason =
        options.tiledAttention ? "--attention_kernel asks for it" : whyTiled(op);
    if (reason.empty())
      return;

    op.setTiled(true);
    if (!kWhyTiledAttr.isOn(getOperation()))
      kWhyTiledAttr.set(getOperation(), StringAttr::get(&getContext(), reason));
  }

  void runOnOperation() override {
    if (targetOf(getOperation()) != kernels::Target::Cuda)
      return;
    getOperation().walk([&](AttentionOp op) { choose(op); });
    getOperation().walk([&](AttentionGradOp op) { choose(op); });
    getOperation().walk(
        [&](GroupedMatmulOp op) { op.setTiled(op.getTiled() || !whyTiled(op).empty()); });
  }
};

} // namespace

std::unique_ptr<Pass> zerocc::createGraphChooseAttention(const StepOptions &options) {
  return std::make_unique<ChooseAttention>(options);
}
