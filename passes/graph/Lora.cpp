// Applies LoRA: freezes a model's parameters and adds a low-rank product to its linear layers.

#include "dialects/graph/Parameters.h"
#include "dialects/graph/TensorBuilder.h"
#include "passes/OptionTable.h"
#include "passes/Passes.h"
#include "passes/Utilities.h"
#include "passes/graph/AdapterNames.h"
#include "passes/graph/Head.h"
#include "passes/graph/SavedWeights.h"
#include "passes/graph/TrainedRows.h"

#include "llvm/ADT/StringSet.h"

#include <cmath>

namespace zerocc {
#define GEN_PASS_DEF_GRAPHLORA
#include "passes/Passes.h.inc"
} // namespace zerocc

using namespace mlir;
using namespace zerocc;
using namespace zerocc::graph;

namespace {

/// Reads one tensor of the adapter of `weight`, and declares it the first time.
Value readFactor(TensorBuilder &b, SymbolTable &symbols, ReadOp weight, const std::string &name,
                 ArrayRef<int64_t> shape, Initializer initializer, double scale) {
  RankedTensorType type = weight.getType().clone(shape);
  if (!symbols.lookup(name)) {
    OpBuilder declarations(symbols.lookup(weight.getParameter()));
    auto parameter = declareParameter(declarations, b.getLoc(), name, type, initializer, scale);
    parameter.setAdapter(true);
    parameter.setBoosted(!StringRef(name).ends_with(kDownSuffix));
    symbols.insert(parameter);
  }
  return ReadOp::create(b, type, name);
}

/// Gives the named stacks of a mixture their factors. PEFT keeps all experts' factors in two
/// matrices: the first one expert after another, and the second with the experts innermost.
void adaptExperts(MixtureOp mixture, const LoraOptions &lora, SymbolTable &symbols,
                  llvm::StringSet<> &adapted) {
  TensorBuilder b(mixture.getLoc(), mixture);
  auto isNamed = [&](Value stack) {
    auto read = stack.getDefiningOp<ReadOp>();
    return read && llvm::is_contained(lora.stacks, read.getParameter());
  };

  auto factorsOf = [&](Value stack, int64_t rank, bool isWithinOther) -> SmallVector<Value> {
    if (!isNamed(stack))
      return {};
    auto weight = stack.getDefiningOp<ReadOp>();
    auto name = [&](StringRef suffix) {
      return stackAdapterName(weight.getParameter(), isWithinOther, suffix);
    };
    adapted.insert(weight.getParameter());

    int64_t experts = shapeOf(stack)[0], out = shapeOf(stack)[1], in = shapeOf(stack)[2];
    Value down = readFactor(b, symbols, weight, name(kDownSuffix), {experts * rank, in},
                            Initializer::Uniform, 1 / std::sqrt(in));
    Value up = readFactor(b, symbols, weight, name(kUpSuffix), {out, rank * experts},
                          Initializer::Constant, 0);
    return {b.reshape(down, {experts, rank, in}),
            b.transpose(b.reshape(up, {out, rank, experts}), {2, 0, 1})};
  };

  mixture.getGateUpFactorsMutable().assign(factorsOf(mixture.getGateUp(),
                                                     lora.rank * (lora.doublesFusedRank ? 2 : 1),
                                                     isNamed(mixture.getDown())));
  mixture.getDownFactorsMutable().assign(
      factorsOf(mixture.getDown(), lora.rank, /*isWithinOther=*/false));
  mixture.setScale(APFloat(static_cast<float>(lora.scale)));
}

/// Adapts one use of a linear layer.
class LayerAdapter {
public:
  LayerAdapter(MatmulOp layer, const LoraOptions &lora, SymbolTable &symbols)
      : layer(layer), weight(layer.getRhs().getDefiningOp<ReadOp>()), lora(lora), symbols(symbols),
        b(layer.getLoc(), layer->getNextNode()) {}

  void run(Value keys) {
    SmallVector<OpOperand *> uses(llvm::make_pointer_range(layer->getUses()));
    Value input = layer.getTransposeLhs() ? b.transpose(layer.getLhs(), {1, 0}) : layer.getLhs();
    if (lora.dropout > 0)
      input = b.convert(b.dropout(b.convert(input, b.getF32Type()), keys, lora.dropout),
                        elementTypeOf(input));

    int64_t in = shapeOf(input)[1], out = shapeOf(layer)[1];
    down = read(kDownSuffix, {lora.rank, in}, Initializer::Uniform, 1 / std::sqrt(in));
    narrow = b.matmul(input, down, {.transposeRhs = true});
    up = read(kUpSuffix, {out, lora.rank}, Initializer::Constant, 0);

    Value result = lora.decomposed ? rescaledSum(input) : addLowRank(layer);
    for (OpOperand *use : uses)
      use->set(result);
  }

private:
  Value read(StringRef suffix, ArrayRef<int64_t> shape, Initializer initializer, double scale) {
    return readFactor(b, symbols, weight, adapterName(weight.getParameter(), suffix), shape,
                      initializer, scale);
  }

  float alpha() { return layer.getAlpha().convertToFloat(); }
  Value widen(Value tensor) { return b.convert(tensor, b.getF32Type()); }

  Value addLowRank(Value product) {
    float scale = static_cast<float>(lora.scale) * alpha();
    return b.matmul(narrow, up, {.transposeRhs = true, .addend = product, .alpha = scale});
  }

  /// The length of each output's weights, W + s B A. Its square is that of W's, plus each row of B
  /// times the same row of 2 s W A' + s^2 B A A', which is no larger than B.
  Value lengths() {
    auto constant = [&](Value tensor) { return b.apply<StopGradientOp>(tensor); };
    Value frozen = constant(weight), first = constant(down), second = constant(up);
    bool isOutByIn = layer.getTransposeRhs();
    auto scale = static_cast<float>(lora.scale);

    Value gram = b.matmul(first, first, {.transposeRhs = true});
    Value cross = b.matmul(frozen, first, {.transposeLhs = !isOutByIn, .transposeRhs = true});
    Value terms =
        b.matmul(second, gram, {.addend = cross, .alpha = scale * scale, .beta = 2 * scale});

    int64_t out = shapeOf(layer)[1];
    Value own = b.reshape(b.sum(b.mul(widen(frozen), widen(frozen)), isOutByIn ? 1 : 0), out);
    Value squares = b.add(own, b.reshape(b.sum(b.mul(widen(second), widen(terms)), 1), out));

    // An output with no weights stays 0. The lengths are rounded as the trained ones are, so that
    // a new adapter changes nothing.
    return b.allowDowncast(b.apply<math::SqrtOp>(b.select(b.less(0.0, squares), squares, 1.0)));
  }

  /// DoRA's result. As in PEFT, what it adds to the layer's own result sees `input` after dropout,
  /// and no bias.
  Value rescaledSum(Value input) {
    // The runtime starts it as the lengths of the model's weights.
    Value magnitude = read(kMagnitudeSuffix, shapeOf(layer)[1], Initializer::Constant, 1);
    Value gain = b.div(widen(magnitude), lengths());

    if (lora.dropout == 0 && !layer.getAddend())
      return b.convert(b.mul(widen(addLowRank(layer)), gain), elementTypeOf(layer));

    Value product =
        b.matmul(input, weight, {.transposeRhs = layer.getTransposeRhs(), .alpha = alpha()});
    Value change = b.sub(b.mul(widen(addLowRank(product)), gain), widen(product));
    return b.convert(b.add(widen(layer), change), elementTypeOf(layer));
  }

  MatmulOp layer;
  ReadOp weight;
  const LoraOptions &lora;
  SymbolTable &symbols;
  TensorBuilder b;
  /// The factors A and B, and the input times A.
  Value down, up, narrow;
};

struct Lora : ConfiguredPass<zerocc::impl::GraphLoraBase<Lora>> {
  explicit Lora(const StepOptions &options = {})
      : ConfiguredPass(options, {"rank", "scale", "dropout", "targets", "token-matrices", "tokens",
                                 "dora", "saved", "stacks", "double-fused-rank"}) {}

  void runOnOperation() override {
    LoraOptions lora = options.lora.value_or(LoraOptions());
    ModuleOp module = getOperation();
    func::FuncOp model = requireFunction(module, kModelFunction, "a model must define it");
    if (!model)
      return signalPassFailure();
    Value keys = findInput(model, "row_keys");
    if (lora.dropout > 0 && !keys) {
      emitError(model.getLoc(), "LoRA dropout needs the input 'row_keys'; add it to @model");
      return signalPassFailure();
    }

    DenseSet<Operation *> heads = findHeads(model);
    for (ParameterOp parameter : module.getOps<ParameterOp>())
      parameter.setFrozen(true);

    SymbolTable symbols(module);
    llvm::StringSet<> adapted;
    for (MatmulOp layer : llvm::to_vector(model.getOps<MatmulOp>())) {
      auto weight = layer.getRhs().getDefiningOp<ReadOp>();
      if (!weight || layer.getType().getRank() != 2 ||
          (lora.targets.empty() && lora.stacks.empty()
               ? heads.contains(layer)
               : !llvm::is_contained(lora.targets, weight.getParameter())))
        continue;
      LayerAdapter(layer, lora, symbols).run(keys);
      adapted.insert(weight.getParameter());
    }

    if (!lora.stacks.empty())
      for (MixtureOp mixture : model.getOps<MixtureOp>())
        adaptExperts(mixture, lora, symbols, adapted);

    for (const std::string &target : llvm::concat<std::string>(lora.targets, lora.stacks))
      if (!adapted.contains(target)) {
        emitError(model.getLoc()) << "the LoRA target '" << target
                                  << "' is not the weight of a linear layer; leave it out";
        return signalPassFailure();
      }
    if (adapted.empty()) {
      emitError(model.getLoc(), "there is no linear layer to adapt; use --finetuning_type full");
      return signalPassFailure();
    }

    for (const std::string &matrix : lora.tokenMatrices)
      if (failed(trainRows(model, symbols, matrix, llvm::to_vector(lora.tokens))))
        return signalPassFailure();
    if (failed(trainCopies(model, symbols, lora.saved)))
      signalPassFailure();
  }
};

} // namespace

std::unique_ptr<Pass> zerocc::createGraphLora(const StepOptions &options) {
  return std::make_unique<Lora>(options);
}
