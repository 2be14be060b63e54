// The parts that Llama's many relatives share.

#ifndef ZEROCC_COMPILER_IMPORT_DECODER_H
#define ZEROCC_COMPILER_IMPORT_DECODER_H

#include "compiler/import/RotaryAttention.h"

namespace zerocc {

/// The window of each layer, or 0.
using Windows = std::vector<int64_t>;

/// The config's `sliding_window` in every layer if it `applies`, and otherwise none.
Windows sameWindows(const Field &config, bool applies);

/// The layers that `layer_types` names have the window, or without that key those that `slide`.
Windows windowsByLayer(const Field &config, llvm::function_ref<bool(int64_t layer)> slides);

/// The same, but only under Qwen's `use_sliding_window`. `slides` also gets `max_window_layers`.
Windows qwenWindows(const Field &config,
                    llvm::function_ref<bool(int64_t layer, int64_t bound)> slides);

/// Qwen3's attention, with a norm over each head of the queries and the keys.
RotaryAttention::Style withHeadNorms(ModelBuilder &b);

/// OLMo's, with a norm over all heads together. It clamps the three projections within `clip`, if
/// that is set.
RotaryAttention::Style withProjectionNorms(ModelBuilder &b, const Field &clip = {});

/// `down_proj(activation(gate_proj(x)) * up_proj(x))`, as the module `name`.
mlir::Value gatedMlp(ModelBuilder &b, llvm::StringRef name, mlir::Value x, const Field &inner,
                     const Field &activation, bool bias = false);

struct DecoderStyle {
  RotaryAttention::Style attention;
  Windows windows;
  /// A layer's `mlp`. Unless it is set, that is a gated one without biases.
  std::function<mlir::Value(int64_t layer, mlir::Value x)> mlp = {};
  /// The rate of dropout on each branch.
  Field branchDropout = {};
};

/// From the tokens to the last norm, with a norm before each attention and each MLP.
mlir::Value preNormDecoder(ModelBuilder &b, const DecoderStyle &style);

} // namespace zerocc

#endif // ZEROCC_COMPILER_IMPORT_DECODER_H
