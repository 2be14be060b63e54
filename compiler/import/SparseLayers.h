// The routers and experts of a mixture, and the loss that keeps them balanced.

#ifndef ZEROCC_COMPILER_IMPORT_SPARSELAYERS_H
#define ZEROCC_COMPILER_IMPORT_SPARSELAYERS_H

#include "compiler/import/ModelBuilder.h"

namespace zerocc {

class SparseLayers {
public:
  using Value = mlir::Value;

  struct Style {
    /// An expert's inner width.
    Field inner;
    /// Whether a token's weights are divided by their sum.
    bool normalizes = false;
    /// In training, the input is multiplied by noise within this much of 1.
    double jitter = 0;
    /// What files call `mlp`, and an expert's three matrices.
    llvm::StringRef stored = "mlp", gate = "gate_proj", up = "up_proj", down = "down_proj";
  };

  SparseLayers(ModelBuilder &b, Style style);

  /// One layer's `mlp.gate` and `mlp.experts`.
  Value operator()(Value x);

  /// Ends the model with the head and the loss, to which it may add the balance loss.
  void finish(Value hidden);

private:
  graph::TopKOp route(Value x, const std::string &storedPath);
  void tally(Value probabilities, Value choices);
  Value readStack(llvm::StringRef name, ModelBuilder::Shape shape, const std::string &storedPath,
                  llvm::ArrayRef<llvm::StringRef> pieces);
  Value realRows();
  Value balanceLoss();

  ModelBuilder &b;
  Style style;
  int64_t experts, chosen;

  /// For each layer so far, over its real tokens: how many chose each expert, and the sum of the
  /// probabilities that they gave it.
  llvm::SmallVector<Value> loads, masses;
};

} // namespace zerocc

#endif // ZEROCC_COMPILER_IMPORT_SPARSELAYERS_H
