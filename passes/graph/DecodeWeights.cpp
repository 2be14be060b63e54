// `graph-decode-weights`: gives each use of a 4-bit weight its own decoding.

#include "dialects/graph/TensorBuilder.h"
#include "passes/Passes.h"
#include "passes/Weights.h"

namespace zerocc {
#define GEN_PASS_DEF_GRAPHDECODEWEIGHTS
#include "passes/Passes.h.inc"
} // namespace zerocc

using namespace mlir;
using namespace zerocc;
using namespace zerocc::graph;

/// Outputs x inputs, whichever way the model has the weight.
static Value decode(TensorBuilder &b, const Weight &weight) {
  auto blocks = cast<zero::BlocksType>(weight.stored());
  int64_t elements = weight.type.getNumElements();
  auto bytes = RankedTensorType::get({llvm::divideCeilSigned(elements, kernels::kBlockElements),
                                      zero::bytesFor(blocks, kernels::kBlockElements)},
                                     b.getI8Type());
  Value codes = ReadOp::create(b, bytes, weight.name.getValue());

  Value groups;
  int64_t groupElements = weight.groupElements();
  if (blocks.isNested()) {
    auto table =
        RankedTensorType::get({llvm::divideCeilSigned(elements, groupElements), 2}, b.getF32Type());
    groups = ScalesOp::create(b, table, weight.name.getValue());
  }

  RankedTensorType type = weight.type;
  if (weight.first().getTransposed())
    type = type.clone({type.getDimSize(1), type.getDimSize(0)});
  return DecodeOp::create(b, type, codes, groups, blocks.getCodebook() == zero::Codebook::FP4,
                          groupElements);
}

static void decodeFor(OpOperand &use, const Weight &weight) {
  TensorBuilder b(use.getOwner()->getLoc(), use.getOwner());
  use.set(decode(b, weight));
  if (!weight.first().getTransposed())
    return;

  auto product = dyn_cast<MatmulOp>(use.getOwner());
  if (product && &use == &product.getRhsMutable())
    product.setTransposeRhs(!product.getTransposeRhs());
  else
    use.set(b.transpose(use.get(), {1, 0}));
}

namespace {

struct DecodeWeights : zerocc::impl::GraphDecodeWeightsBase<DecodeWeights> {
  void runOnOperation() override {
    DenseMap<StringRef, Weight> quantized;
    for (const Weight &weight : weightsOf(getOperation()))
      if (isa_and_present<zero::BlocksType>(weight.stored()))
        quantized[weight.name] = weight;

    for (func::FuncOp function : getOperation().getOps<func::FuncOp>()) {
      for (ReadOp read : llvm::to_vector(function.getOps<ReadOp>())) {
        auto found = quantized.find(read.getParameter());
        if (found == quantized.end())
          continue;

        for (OpOperand &use : llvm::make_early_inc_range(read->getUses()))
          decodeFor(use, found->second);
        read.erase();
      }
    }
  }
};

} // namespace
