// Llama, and the families that differ from it only in biases, windows and per-head norms.

#include "compiler/import/Families.h"
#include "compiler/import/RotaryAttention.h"

namespace zerocc {
namespace {

using mlir::Value;

struct Variant {
  RotaryAttention::Style attention;
  bool mlpBias = false;
  /// If there is a window, the layers in `layer_types` have it, or else those from `firstSliding`.
  bool mayHaveWindow = false;
  int64_t firstSliding = 0;
};

/// The window of each layer, or 0.
std::vector<int64_t> layerWindows(const Field &config, const Variant &variant) {
  std::vector<int64_t> windows(config["num_hidden_layers"].integer(1, kMostLayers));
  if (!variant.mayHaveWindow)
    return windows;
  Field window = config["sliding_window"];
  std::vector<Field> types = config["layer_types"].elements();
  if (config["layer_types"] && types.size() != windows.size())
    config["layer_types"].reject("it must name a type for each of the {} layers", windows.size());
  for (int64_t layer = 0; layer < std::ssize(windows); ++layer)
    if (types.empty() ? window && layer >= variant.firstSliding
                      : types[layer].choice({"full_attention", "sliding_attention"}) == 1)
      windows[layer] = window.integer(1, INT32_MAX);
  return windows;
}

Value gatedMlp(ModelBuilder &b, Value x, bool bias) {
  ModelBuilder::Scope scope(b, "mlp");
  int64_t inner = b.config["intermediate_size"].integer(1, kMostWidth);
  Value gate = b.linear("gate_proj", x, inner, bias);
  Value up = b.linear("up_proj", x, inner, bias);
  Value gated = b.mul(b.activation(gate, b.config["hidden_act"]), up);
  return b.linear("down_proj", gated, graph::shapeOf(x).back(), bias);
}

Value decoder(ModelBuilder &b, const Variant &variant) {
  ModelBuilder::Scope scope(b, "model");
  int64_t width = b.config["hidden_size"].integer(1, kMostWidth);
  Field epsilon = b.config["rms_norm_eps"];
  Value x = b.allowDowncast(b.embedTokens("embed_tokens", width, /*padded=*/true));
  RotaryAttention attention(b, width, variant.attention);
  for (auto [layer, window] : llvm::enumerate(layerWindows(b.config, variant))) {
    ModelBuilder::Scope inLayer(b, "layers." + llvm::Twine(layer));
    x = b.residual(x, attention(b.rmsNorm("input_layernorm", x, epsilon), window));
    x = b.residual(x,
                   gatedMlp(b, b.rmsNorm("post_attention_layernorm", x, epsilon), variant.mlpBias));
  }
  return b.rmsNorm("norm", x, epsilon);
}

void build(ModelBuilder &b, const Variant &variant) {
  b.finish(decoder(b, variant), /*bias=*/false);
}

void buildLlama(ModelBuilder &b) {
  bool bias = b.config["attention_bias"].boolean();
  build(b, {.attention = {.inputBias = bias, .outputBias = bias},
            .mlpBias = b.config["mlp_bias"].boolean()});
}

void buildMistral(ModelBuilder &b) { build(b, {.mayHaveWindow = true}); }

void buildQwen(ModelBuilder &b, RotaryAttention::Style attention) {
  bool sliding = b.config["use_sliding_window"].boolean();
  for (const Field &type : b.config["layer_types"].elements())
    if (!sliding && !type.is("full_attention"))
      type.reject("make it \"full_attention\", or set 'use_sliding_window'");
  build(b, {.attention = std::move(attention),
            .mayHaveWindow = sliding,
            .firstSliding = sliding ? b.config["max_window_layers"].integer(0, INT32_MAX) : 0});
}

void buildQwen2(ModelBuilder &b) { buildQwen(b, {.inputBias = true}); }

void buildQwen3(ModelBuilder &b) {
  bool bias = b.config["attention_bias"].boolean();
  auto headNorm = [&b](const std::string &which, Value heads) {
    return b.rmsNorm(which + "_norm", heads, b.config["rms_norm_eps"]);
  };
  buildQwen(b, {.inputBias = bias, .outputBias = bias, .headNorm = headNorm});
}

} // namespace

const Family kLlama{"llama", R"({
  "vocab_size": 32000, "hidden_size": 4096, "intermediate_size": 11008, "num_hidden_layers": 32,
  "num_attention_heads": 32, "max_position_embeddings": 2048, "hidden_act": "silu",
  "rms_norm_eps": 1e-6, "attention_bias": false, "mlp_bias": false})",
                    buildLlama};

const Family kMistral{"mistral", R"({
  "vocab_size": 32000, "hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 32,
  "num_attention_heads": 32, "num_key_value_heads": 8, "max_position_embeddings": 131072,
  "hidden_act": "silu", "rms_norm_eps": 1e-6, "sliding_window": 4096})",
                      buildMistral};

const Family kQwen2{"qwen2", R"({
  "vocab_size": 151936, "hidden_size": 4096, "intermediate_size": 22016, "num_hidden_layers": 32,
  "num_attention_heads": 32, "num_key_value_heads": 32, "max_position_embeddings": 32768,
  "hidden_act": "silu", "rms_norm_eps": 1e-6, "use_sliding_window": false, "sliding_window": 4096,
  "max_window_layers": 28})",
                    buildQwen2};

const Family kQwen3{"qwen3", R"({
  "vocab_size": 151936, "hidden_size": 4096, "intermediate_size": 22016, "num_hidden_layers": 32,
  "num_attention_heads": 32, "num_key_value_heads": 32, "max_position_embeddings": 32768,
  "hidden_act": "silu", "rms_norm_eps": 1e-6, "use_sliding_window": false, "sliding_window": 4096,
  "max_window_layers": 28, "head_dim": 128, "attention_bias": false})",
                    buildQwen3};

} // namespace zerocc
