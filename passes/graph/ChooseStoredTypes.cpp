// `graph-choose-stored-types`: finds the weights of linear layers, and gives them 4 bits or FP8.

#include "passes/OptionTable.h"
#include "passes/Passes.h"
#include "passes/Utilities.h"
#include "passes/graph/Head.h"

namespace zerocc {
#define GEN_PASS_DEF_GRAPHCHOOSESTOREDTYPES
#include "passes/Passes.h.inc"
} // namespace zerocc

using namespace mlir;
using namespace zerocc;
using namespace zerocc::graph;

/// Tensor cores take FP8 matrices only in steps of this many elements.
constexpr int64_t kFp8Side = 16;

/// A router's small errors would change which experts run.
static void addRouters(func::FuncOp model, DenseSet<Operation *> &products) {
  for (TopKOp choice : model.getOps<TopKOp>()) {
    Operation *scores = choice.getInput().getDefiningOp();
    while (isa_and_present<SoftmaxOp, SigmoidOp>(scores))
      scores = scores->getOperand(0).getDefiningOp();
    if (scores)
      products.insert(scores);
  }
}

namespace {

/// What a model does with a parameter.
enum class Use { Other, OutputsByInputs, InputsByOutputs, Experts };

Use classify(OpOperand &use, const DenseSet<Operation *> &spared) {
  if (isa<MixtureOp>(use.getOwner()))
    return Use::Experts;

  auto product = dyn_cast<MatmulOp>(use.getOwner());
  if (!product || &use != &product.getRhsMutable() || product.getType().getRank() != 2 ||
      product.getTransposeLhs() || spared.contains(product))
    return Use::Other;
  return product.getTransposeRhs() ? Use::OutputsByInputs : Use::InputsByOutputs;
}

/// A parameter that is used in two ways counts as `Other`.
DenseMap<StringRef, Use> findUses(func::FuncOp model) {
  DenseSet<Operation *> spared = findHeads(model);
  addRouters(model, spared);

  DenseMap<StringRef, Use> uses;
  for (ReadOp read : model.getOps<ReadOp>()) {
    for (OpOperand &operand : read->getUses()) {
      Use use = classify(operand, spared);
      Use &known = uses.try_emplace(read.getParameter(), use).first->second;
      known = known == use ? use : Use::Other;
    }
  }
  return uses;
}

struct ChooseStoredTypes
    : ConfiguredPass<zerocc::impl::GraphChooseStoredTypesBase<ChooseStoredTypes>> {
  explicit ChooseStoredTypes(const StepOptions &options = {})
      : ConfiguredPass(options, {"fp4", "nested", "spared", "fp8"}) {}

  void runOnOperation() override {
    func::FuncOp model = requireFunction(getOperation(), kModelFunction, "a model must define it");
    if (!model)
      return signalPassFailure();

    DenseMap<StringRef, Use> uses = findUses(model);
    SmallVector<ParameterOp> linears;
    for (ParameterOp parameter : getOperation().getOps<ParameterOp>()) {
      // An exported model may compute its loss in a way that hides its head.
      Use use = uses.lookup_or(parameter.getName(), Use::Other);
      if (use == Use::Other || parameter.getName().ends_with("lm_head.weight"))
        continue;
      parameter.setTransposed(use == Use::InputsByOutputs);
      linears.push_back(parameter);
    }

    if (options.fp8)
      storeInFp8(linears);
    else if (failed(storeInFourBits(linears, options.fourBit.value_or(FourBitOptions()))))
      signalPassFailure();
  }

  LogicalResult storeInFourBits(ArrayRef<ParameterOp> linears, const FourBitOptions &format) {
    zero::Codebook codebook = format.fp4 ? zero::Codebook::FP4 : zero::Codebook::NF4;
    Type blocks = zero::BlocksType::getFourBit(&getContext(), codebook, format.nested);
    if (linears.empty())
      return emitError(getOperation().getLoc(),
                       "there is no linear layer to quantise; leave out '--quantization_bit'");

    DenseSet<StringRef> spared(llvm::from_range, format.spared);
    for (ParameterOp weight : linears) {
      if (spared.contains(weight.getName()))
        continue;

      // Each matrix has scales of its own, so none may end within a run.
      int64_t matrix = weight.getMatrixType().getNumElements();
      if (matrix < weight.getType().getNumElements() && matrix % kernels::kFourBitRun != 0)
        return emitError(getOperation().getLoc())
               << "'" << weight.getName() << "' has matrices of " << matrix << " weights, and 4 "
               << "bits need multiples of " << kernels::kFourBitRun
               << "; leave out '--quantization_bit'";
      weight.setStored(blocks);
    }
    return success();
  }

  void storeInFp8(ArrayRef<ParameterOp> linears) {
    SmallVector<StringRef> uneven;
    bool hasExperts = false;
    for (ParameterOp weight : linears) {
      ArrayRef<int64_t> sides = weight.getType().getShape();
      if (sides.size() > 2)
        hasExperts = true;
      else if (sides[0] % kFp8Side != 0 || sides[1] % kFp8Side != 0)
        uneven.push_back(weight.getName());
      else
        weight.setStored(Float8E4M3FNType::get(&getContext()));
    }

    Location nowhere = UnknownLoc::get(&getContext());
    if (linears.empty())
      emitWarning(nowhere, "'--fp8' has no effect, since the model has no linear layer but a head");
    if (hasExperts)
      emitWarning(nowhere, "'--fp8' leaves the experts in the training type");
    if (!uneven.empty())
      emitWarning(nowhere) << "'--fp8' leaves " << uneven.size() << " weights, such as '"
                           << uneven.front() << "', in the training type, since it needs sides "
                           << "that are multiples of " << kFp8Side;
  }
};

} // namespace

std::unique_ptr<Pass> zerocc::createGraphChooseStoredTypes(const StepOptions &options) {
  return std::make_unique<ChooseStoredTypes>(options);
}
