// Applies LoRA: freezes a model's parameters and adds a low-rank product to its linear layers.

#include "dialects/graph/TensorBuilder.h"
#include "passes/OptionTable.h"
#include "passes/Passes.h"
#include "passes/Utilities.h"
#include "passes/graph/Head.h"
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

/// Reads one factor of the adapter of `weight`, and declares it the first time.
static Value readFactor(TensorBuilder &b, SymbolTable &symbols, ReadOp weight, StringRef factor,
                        ArrayRef<int64_t> shape, double bound) {
  StringRef layer = weight.getParameter();
  layer.consume_back(".weight");
  std::string name = ("base_model.model." + layer + "." + factor + ".weight").str();
  RankedTensorType type = weight.getType().clone(shape);
  if (!symbols.lookup(name)) {
    OpBuilder declarations(symbols.lookup(weight.getParameter()));
    auto parameter = ParameterOp::create(declarations, b.getLoc(), name, type,
                                         bound == 0 ? Initializer::Constant : Initializer::Uniform,
                                         APFloat(bound), ArrayAttr());
    parameter.setAdapter(true);
    symbols.insert(parameter);
  }
  return ReadOp::create(b, type, name);
}

namespace {

struct Lora : ConfiguredPass<zerocc::impl::GraphLoraBase<Lora>> {
  explicit Lora(const StepOptions &options = {})
      : ConfiguredPass(options,
                       {"rank", "scale", "dropout", "targets", "token-matrices", "tokens"}) {}

  void adapt(MatmulOp layer, ReadOp weight, Value keys, SymbolTable &symbols) {
    TensorBuilder b(layer.getLoc(), layer->getNextNode());
    Value input = layer.getTransposeLhs() ? b.transpose(layer.getLhs(), {1, 0}) : layer.getLhs();
    if (lora.dropout > 0)
      input = b.convert(b.dropout(b.convert(input, b.getF32Type()), keys, lora.dropout),
                        elementTypeOf(input));
    int64_t in = shapeOf(input)[1], out = shapeOf(layer)[1];
    Value down = readFactor(b, symbols, weight, "lora_A", {lora.rank, in}, 1 / std::sqrt(in));
    Value narrow = b.matmul(input, down, {.transposeRhs = true});
    Value up = readFactor(b, symbols, weight, "lora_B", {out, lora.rank}, 0);
    float alpha = static_cast<float>(lora.scale) * layer.getAlpha().convertToFloat();
    Value sum = b.matmul(narrow, up, {.transposeRhs = true, .addend = layer, .alpha = alpha});
    layer.getResult().replaceAllUsesExcept(sum, sum.getDefiningOp());
  }

  void runOnOperation() override {
    lora = options.lora.value_or(LoraOptions());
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
          (lora.targets.empty() ? heads.contains(layer)
                                : !llvm::is_contained(lora.targets, weight.getParameter())))
        continue;
      adapt(layer, weight, keys, symbols);
      adapted.insert(weight.getParameter());
    }

    for (const std::string &target : lora.targets)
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
  }

  LoraOptions lora;
};

} // namespace

std::unique_ptr<Pass> zerocc::createGraphLora(const StepOptions &options) {
  return std::make_unique<Lora>(options);
}
