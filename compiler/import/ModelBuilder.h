// The layers from which the built-in families are put together.

#ifndef ZEROCC_COMPILER_IMPORT_MODELBUILDER_H
#define ZEROCC_COMPILER_IMPORT_MODELBUILDER_H

#include "compiler/config/Field.h"
#include "compiler/import/Model.h"
#include "dialects/graph/TensorBuilder.h"

namespace zerocc {

constexpr int64_t kMostLayers = 4096, kMostHeads = 4096, kMostWidth = 1 << 20;

/// The layers that causal language models share. Each declares its parameters under the current
/// module path, as PyTorch would name them. Activations are float32 matrices with a row a token.
class ModelBuilder : public graph::TensorBuilder {
public:
  /// Adds an empty `@model` to `module`. `config` is config.json with the family's defaults.
  ModelBuilder(mlir::ModuleOp module, Field config, int64_t rows, int64_t length,
               const BuildOptions &options);

  /// Extends the module path for as long as it lives.
  class Scope {
  public:
    Scope(ModelBuilder &builder, const llvm::Twine &name);
    Scope(const Scope &) = delete;
    Scope &operator=(const Scope &) = delete;
    ~Scope();

  private:
    ModelBuilder &builder;
    size_t outerLength;
    mlir::Location outerLocation;
  };

  const Field config;
  const int64_t rows, length;

  /// rows x length.
  Value positions() { return input(Positions); }

  /// With `padded`, the row of `pad_token_id` gets no gradient.
  Value embedTokens(llvm::StringRef name, int64_t width, bool padded);
  Value embedPositions(llvm::StringRef name, int64_t count, int64_t width);

  /// nn.Linear, whose weight is out x in.
  Value linear(llvm::StringRef name, Value x, int64_t width, bool bias);
  /// GPT-2's Conv1D, whose weight is in x out. `gain` scales its random weights.
  Value conv1d(llvm::StringRef name, Value x, int64_t width, double gain = 1);

  /// Both normalise the last axis.
  Value rmsNorm(llvm::StringRef name, Value x, const Field &epsilon);
  Value layerNorm(llvm::StringRef name, Value x, const Field &epsilon);

  Value activation(Value x, const Field &kind);
  Value dropout(Value x, const Field &rate);
  Value residual(Value stream, Value branch) { return allowDowncast(add(stream, branch)); }

  /// To rows x length x heads x `size`.
  Value splitHeads(Value x, int64_t size);
  /// Takes split heads and returns a matrix. A `window` of 0 is none.
  Value causalAttention(Value query, Value key, Value value, double scale, int64_t window,
                        const Field &dropoutRate);

  /// Ends the model with `lm_head` and the loss.
  void finish(Value hidden, bool bias);

private:
  enum Input { InputIds, Targets, Positions, RowKeys, Segments };
  /// Null for one that the model does not take.
  Value input(Input which) {
    return which < function.getNumArguments() ? function.getArgument(which) : Value();
  }

  graph::ParameterOp declare(llvm::StringRef name, Shape shape, graph::Initializer initializer,
                             double scale);
  graph::ParameterOp declareMatrix(Shape shape, double gain = 1);
  /// A bias or a norm's weight, neither of which Trainer decays.
  Value vector(llvm::StringRef name, Value like, double initial);
  Value read(graph::ParameterOp parameter);
  Value project(Value x, graph::ParameterOp weight, bool transposed, bool bias);
  Value normalize(Value x, const Field &epsilon);
  Value addNoise(Value embedded);

  mlir::func::FuncOp function;
  graph::ParameterOp tokenEmbedding;
  std::string path;
  int64_t vocabulary;
  double embeddingNoise;
};

} // namespace zerocc

#endif // ZEROCC_COMPILER_IMPORT_MODELBUILDER_H
