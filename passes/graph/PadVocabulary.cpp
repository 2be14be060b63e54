// `graph-pad-vocabulary`: widens a head whose logits would not be aligned for tensor cores.

#include "dialects/graph/TensorBuilder.h"
#include "passes/Costs.h"
#include "passes/OptionTable.h"
#include "passes/Passes.h"

namespace zerocc {
#define GEN_PASS_DEF_GRAPHPADVOCABULARY
#include "passes/Passes.h.inc"
} // namespace zerocc

using namespace mlir;
using namespace zerocc;
using namespace zerocc::graph;

static bool gainsFromPadding(LinearCrossEntropyOp loss) {
  // With fewer rows, copying the weight would cost more than the matmuls gain.
  constexpr int64_t kAlignedElements = 8, kLeastRows = 256;
  return shapeOf(loss.getWeight())[0] % kAlignedElements != 0 &&
         shapeOf(loss.getHidden())[0] >= kLeastRows && loss.getSoftcap().isZero();
}

static void pad(LinearCrossEntropyOp loss) {
  constexpr int64_t kMultiple = 64;
  // Its exponential is 0 beside that of any real logit, and float16 holds it.
  constexpr double kNoProbability = -3e4;

  TensorBuilder b(loss.getLoc(), loss);
  int64_t vocabulary = shapeOf(loss.getWeight())[0];
  int64_t added = llvm::alignTo(vocabulary, kMultiple) - vocabulary;
  auto extend = [&](Value rows, double filler) {
    return b.concat({rows, b.splat(withLength(rows, 0, added), filler)}, 0);
  };

  Value bias = loss.getBias();
  if (!bias)
    bias = b.splat(typeOf(loss.getWeight()).clone({vocabulary}), 0);

  loss.getBiasMutable().assign(extend(bias, kNoProbability));
  loss.getWeightMutable().assign(extend(loss.getWeight(), 0));
  if (loss.getUp())
    loss.getUpMutable().assign(extend(loss.getUp(), 0));
}

namespace {

struct PadVocabulary : ConfiguredPass<zerocc::impl::GraphPadVocabularyBase<PadVocabulary>> {
  explicit PadVocabulary(const StepOptions &options = {}) : ConfiguredPass(options, {"type"}) {}

  void runOnOperation() override {
    if (targetOf(getOperation()) != kernels::Target::Cuda || options.type == plan::DType::F32)
      return;

    getOperation().walk([](LinearCrossEntropyOp loss) {
      if (gainsFromPadding(loss))
        pad(loss);
    });
  }
};

} // namespace

std::unique_ptr<Pass> zerocc::createGraphPadVocabulary(const StepOptions &options) {
  return std::make_unique<PadVocabulary>(options);
}
