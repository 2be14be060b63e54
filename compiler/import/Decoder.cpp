// Reads windows from a config, and builds Llama's layers.

#include "compiler/import/Decoder.h"

using namespace mlir;

namespace zerocc {

Windows sameWindows(const Field &config, bool applies) {
  Field window = config["sliding_window"];
  return Windows(config["num_hidden_layers"].integer(
                     1, kMostLayers), // NOLINT(modernize-return-braced-init-list)
                 applies && window ? window.integer(1, INT32_MAX) : 0);
}

Windows windowsByLayer(const Field &config, function_ref<bool(int64_t)> slides) {
  Windows windows = sameWindows(config, /*applies=*/false);
  Field window = config["sliding_window"];
  std::vector<Field> types = config["layer_types"].elements();
  if (config["layer_types"] && types.size() != windows.size())
    config["layer_types"].reject("it must name a type for each of the {} layers", windows.size());

  for (int64_t layer = 0; layer < std::ssize(windows); ++layer)
    if (types.empty() ? window && slides(layer)
                      : types[layer].choice({"full_attention", "sliding_attention"}) == 1)
      windows[layer] = window.integer(1, INT32_MAX);
  return windows;
}

Windows qwenWindows(const Field &config, function_ref<bool(int64_t, int64_t)> slides) {
  if (config["use_sliding_window"].boolean()) {
    int64_t bound = config["max_window_layers"].integer(0, INT32_MAX);
    return windowsByLayer(config, [&](int64_t layer) { return slides(layer, bound); });
  }

  for (const Field &type : config["layer_types"].elements())
    if (!type.is("full_attention"))
      type.reject("make it \"full_attention\", or set 'use_sliding_window'");
  return sameWindows(config, /*applies=*/false);
}

RotaryAttention::Style withHeadNorms(ModelBuilder &b) {
  bool bias = b.config["attention_bias"].boolean();
  auto norm = [&b](const std::string &which, Value heads) {
    return b.rmsNorm(which + "_norm", heads, b.config["rms_norm_eps"]);
  };
  return {.inputBias = bias, .outputBias = bias, .headNorm = norm};
}

RotaryAttention::Style withProjectionNorms(ModelBuilder &b, const Field &clip) {
  bool bias = b.config["attention_bias"].boolean();
  auto normAndClamp = [&b, clip](const std::string &which, Value x) {
    if (which != "v")
      x = b.rmsNorm(which + "_norm", x, b.config["rms_norm_eps"]);
    if (!clip)
      return x;

    double most = clip.number(0, 1e30);
    return b.select(b.less(x, -most), -most, b.select(b.less(most, x), most, x));
  };
  return {.inputBias = bias, .outputBias = bias, .afterProjection = normAndClamp};
}

Value gatedMlp(ModelBuilder &b, StringRef name, Value x, const Field &inner,
               const Field &activation, bool bias) {
  ModelBuilder::Scope scope(b, name);
  Value gate = b.linear("gate_proj", x, inner.integer(1, kMostWidth), bias);
  Value up = b.linear("up_proj", x, inner.integer(1, kMostWidth), bias);
  Value gated = b.mul(b.activation(gate, activation), up);
  return b.linear("down_proj", gated, graph::shapeOf(x).back(), bias);
}

Value preNormDecoder(ModelBuilder &b, const DecoderStyle &style) {
  ModelBuilder::Scope scope(b, "model");
  int64_t width = b.config["hidden_size"].integer(1, kMostWidth);
  Field epsilon = b.config["rms_norm_eps"];
  Value x = b.allowDowncast(b.embedTokens("embed_tokens", width, /*padded=*/true));
  RotaryAttention attention(b, width, style.attention);

  for (auto [layer, window] : llvm::enumerate(style.windows)) {
    ModelBuilder::Scope inLayer(b, "layers." + Twine(layer));
    Value attended = attention(b.rmsNorm("input_layernorm", x, epsilon), window);
    x = b.residual(x, b.dropout(attended, style.branchDropout));

    Value normal = b.rmsNorm("post_attention_layernorm", x, epsilon);
    Value fed = style.mlp ? style.mlp(layer, normal)
                          : gatedMlp(b, "mlp", normal, b.config["intermediate_size"],
                                     b.config["hidden_act"]);
    x = b.residual(x, b.dropout(fed, style.branchDropout));
  }
  return b.rmsNorm("norm", x, epsilon);
}

} // namespace zerocc
