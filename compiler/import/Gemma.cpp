// Gemma 2, and the text model of Gemma 3. Both have a norm before and after each sublayer.

#include "compiler/import/Decoder.h"
#include "compiler/import/Families.h"

#include <cmath>

namespace zerocc {
namespace {

using mlir::Value;
using Style = RotaryAttention::Style;

double capOf(const Field &cap) { return cap ? cap.number(1e-3, 1e6) : 0; }

Style attentionStyle(const Field &config) {
  if (Field both = config["use_bidirectional_attention"]; both.isSet())
    both.reject("only causal attention is supported");

  bool bias = config["attention_bias"].boolean();
  return {.inputBias = bias,
          .outputBias = bias,
          .scale = 1 / std::sqrt(config["query_pre_attn_scalar"].number(1e-3, 1e9))};
}

/// The layers with a window have the `local` style, and the others the `global` one.
Value decoder(ModelBuilder &b, const Windows &windows, const Style &local, const Style &global) {
  ModelBuilder::Scope scope(b, "model");
  int64_t width = b.config["hidden_size"].integer(1, kMostWidth);
  auto norm = [&](const char *name, Value x) {
    return b.gemmaNorm(name, x, b.config["rms_norm_eps"]);
  };

  Value x =
      b.allowDowncast(b.embedTokens("embed_tokens", width, /*padded=*/true, std::sqrt(width)));
  RotaryAttention near(b, width, local), far(b, width, global);

  for (auto [layer, window] : llvm::enumerate(windows)) {
    ModelBuilder::Scope inLayer(b, "layers." + llvm::Twine(layer));
    Value attended = (window > 0 ? near : far)(norm("input_layernorm", x), window);
    x = b.residual(x, norm("post_attention_layernorm", attended));

    Value fed = gatedMlp(b, "mlp", norm("pre_feedforward_layernorm", x),
                         b.config["intermediate_size"], b.config["hidden_activation"]);
    x = b.residual(x, norm("post_feedforward_layernorm", fed));
  }
  return norm("norm", x);
}

void finish(ModelBuilder &b, Value hidden) {
  b.finish(b.loss(hidden, /*bias=*/false, capOf(b.config["final_logit_softcapping"])));
}

void buildGemma2(ModelBuilder &b) {
  Style style = attentionStyle(b.config);
  style.softcap = capOf(b.config["attn_logit_softcapping"]);

  Windows windows = windowsByLayer(b.config, [](int64_t layer) { return layer % 2 == 0; });
  finish(b, decoder(b, windows, style, style));
}

void buildGemma3(ModelBuilder &b) {
  Style local = attentionStyle(b.config);
  local.headNorm = [&](const std::string &which, Value heads) {
    return b.gemmaNorm(which + "_norm", heads, b.config["rms_norm_eps"]);
  };
  Style global = local;

  // transformers 4 kept the two bases apart, and scaled only the global positions.
  Field byType = b.config["rope_parameters"], scaling = b.config["rope_scaling"];
  for (const std::string &type : byType.keys())
    if (type != "sliding_attention" && type != "full_attention")
      byType[type].reject("this model type has a set of parameters for each type of layer");
  local.rope.parametersAndBase = {byType["sliding_attention"], b.config["rope_local_base_freq"]};
  global.rope.parametersAndBase = {
      scaling.isSet() ? scaling : byType["full_attention"],
      byType["full_attention"]["rope_theta"].orElse(b.config["rope_theta"])};

  Windows windows = windowsByLayer(b.config, [&](int64_t layer) {
    return (layer + 1) % b.config["sliding_window_pattern"].integer(1, kMostLayers) != 0;
  });
  finish(b, decoder(b, windows, local, global));
}

} // namespace

const Family kGemma2{"gemma2", "Gemma2", R"({
  "vocab_size": 256000, "hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 26,
  "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256, "attention_bias": false,
  "max_position_embeddings": 8192, "hidden_activation": "gelu_pytorch_tanh", "rms_norm_eps": 1e-6,
  "pad_token_id": 0, "tie_word_embeddings": true, "query_pre_attn_scalar": 256,
  "sliding_window": 4096, "attn_logit_softcapping": 50, "final_logit_softcapping": 30})",
                     buildGemma2};

const Family kGemma3{"gemma3_text", "Gemma3Text", R"({
  "vocab_size": 262208, "hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 26,
  "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256, "attention_bias": false,
  "max_position_embeddings": 131072, "hidden_activation": "gelu_pytorch_tanh", "rms_norm_eps": 1e-6,
  "pad_token_id": 0, "tie_word_embeddings": true, "query_pre_attn_scalar": 256,
  "sliding_window": 4096, "sliding_window_pattern": 6, "rope_theta": 1e6,
  "rope_local_base_freq": 1e4})",
                     buildGemma3};

} // namespace zerocc
