// Copies a model with other chunk sizes for its loss, for the planner to choose among.

#include "passes/Passes.h"
#include "passes/Utilities.h"

#include "llvm/Support/FormatVariadic.h"

namespace zerocc {
#define GEN_PASS_DEF_GRAPHVARYLOSS
#include "passes/Passes.h.inc"
} // namespace zerocc

using namespace mlir;
using namespace zerocc;
using namespace zerocc::graph;

static void label(func::FuncOp function, int64_t rows, int64_t chunkRows) {
  int64_t chunks = llvm::divideCeilSigned(rows, chunkRows);
  std::string text = chunks == 1 ? "all rows at once"
                                 : llvm::formatv("{0} chunks of {1} rows", chunks, chunkRows).str();
  kVariantAttr.set(function, StringAttr::get(function.getContext(), text));
  kChunkRowsAttr.set(function, chunkRows);
}

namespace {

struct VaryLoss : zerocc::impl::GraphVaryLossBase<VaryLoss> {
  void runOnOperation() override {
    constexpr int64_t kFactor = 4, kFewestRows = 64;
    func::FuncOp model = requireFunction(getOperation(), kModelFunction, "a model must define it");
    if (!model)
      return signalPassFailure();
    auto losses = model.getOps<LinearCrossEntropyOp>();
    // Tiles have shortened the chunks already, and make a copy of the model costly.
    if (!llvm::hasSingleElement(losses) || kTilesAttr.isOn(model))
      return;
    LinearCrossEntropyOp loss = *losses.begin();
    // A reference's log-probabilities come from `@infer`, and must be rounded as the step's are.
    if (loss.getPerRow())
      return;

    int64_t rows = shapeOf(loss.getHidden())[0], usual = loss.getChunkRows();
    label(model, rows, usual);

    int64_t shorter = std::min(usual, std::max(usual / kFactor, kFewestRows));
    // There are always two chunks, or the logits would be stored whole.
    int64_t taller = std::min<int64_t>(usual * kFactor, rows / 2 / usual * usual);
    for (int64_t chunkRows : {shorter, taller}) {
      if (chunkRows < kFewestRows || chunkRows == usual || chunkRows >= rows)
        continue;
      func::FuncOp variant = model.clone();
      variant.setName((kModelFunction + ".rows" + Twine(chunkRows)).str());
      (*variant.getOps<LinearCrossEntropyOp>().begin()).setChunkRows(chunkRows);
      label(variant, rows, chunkRows);
      getOperation().push_back(variant);
    }
  }
};

} // namespace
