// The layers from which the built-in families are put together.

#ifndef ZEROCC_COMPILER_IMPORT_MODELBUILDER_H
#define ZEROCC_COMPILER_IMPORT_MODELBUILDER_H

#include "compiler/config/Field.h"
#include "compiler/import/Model.h"
#include "compiler/import/Objectives.h"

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
  const BuildOptions options;

  /// rows x length.
  Value positions() { return input(Positions); }
  /// rows x length: whether a token is not padding.
  Value isReal();
  /// The step's targets over its micro-batches. A term of the loss's sum that is multiplied by this
  /// counts as a mean over those.
  Value meanCount() {
    return graph::addInput(function, "mean_count", mlir::RankedTensorType::get({1}, getF32Type()));
  }

  /// Declares a parameter under the current path.
  graph::ParameterOp declareRandom(llvm::StringRef name, Shape shape, double gain = 1);
  Value read(graph::ParameterOp parameter);
  const std::string &currentPath() const { return path; }

  /// With `padded`, the row of `pad_token_id` gets no gradient. A `scale` is first rounded to the
  /// training type.
  Value embedTokens(llvm::StringRef name, int64_t width, bool padded, double scale = 1);
  Value embedPositions(llvm::StringRef name, int64_t count, int64_t width);

  /// nn.Linear, whose weight is out x in.
  Value linear(llvm::StringRef name, Value x, int64_t width, bool bias);
  /// GPT-2's Conv1D, whose weight is in x out. `gain` scales its random weights.
  Value conv1d(llvm::StringRef name, Value x, int64_t width, double gain = 1);

  /// All normalise the last axis. Gemma's multiplies by one more than its weight.
  Value rmsNorm(llvm::StringRef name, Value x, const Field &epsilon);
  Value gemmaNorm(llvm::StringRef name, Value x, const Field &epsilon);
  Value layerNorm(llvm::StringRef name, Value x, const Field &epsilon);

  Value activation(Value x, const Field &kind);
  Value dropout(Value x, const Field &rate);
  /// Adds noise that is uniform within `bound`, in training.
  Value noise(Value x, Value bound);
  Value residual(Value stream, Value branch) { return allowDowncast(add(stream, branch)); }

  /// To rows x length x heads x `size`.
  Value splitHeads(Value x, int64_t size);
  /// Takes split heads and returns a matrix. A `window` or a `softcap` of 0 is none.
  Value causalAttention(Value query, Value key, Value value, double scale, int64_t window,
                        const Field &dropoutRate, double softcap = 0);

  /// The head, and the loss that the options ask for. `bias` and `softcap` are `lm_head`'s.
  Loss loss(Value hidden, bool bias = false, double softcap = 0);
  /// Ends the model. Only a mixture has `routing`.
  void finish(const Loss &loss, Value routing = {});

  /// Preferences are learnt without dropout or noise, so that the model starts as its reference.
  bool isDeterministic() const { return plan::learnsPreferences(options.objective); }

private:
  enum Input { InputIds, Targets, Positions, RowKeys, Segments };
  Value input(Input which) { return function.getArgument(which); }

  graph::ParameterOp declare(llvm::StringRef name, Shape shape, graph::Initializer initializer,
                             double scale);
  /// A bias or a norm's weight, neither of which Trainer decays.
  Value vector(llvm::StringRef name, Value like, double initial);
  Value project(Value x, graph::ParameterOp weight, bool transposed, bool bias);
  Value normalize(Value x, const Field &epsilon);
  Value addNoise(Value embedded);
  float rateOf(const Field &rate) const;
  /// rows x 1: the tokens that are not padding.
  Value lengths();

  Value logits(Value hidden, bool bias, double softcap);
  /// rows x 1: the sum of a column with an element for each token.
  Value sumOfRows(Value column) { return sum(reshape(column, {rows, length}), 1); }
  Value rewards(Value hidden);
  Loss lossOfAnswers(Value sums);

  mlir::func::FuncOp function;
  graph::ParameterOp tokenEmbedding;
  Value rowLengths, realTokens;
  std::string path;
  int64_t vocabulary;
};

} // namespace zerocc

#endif // ZEROCC_COMPILER_IMPORT_MODELBUILDER_H
