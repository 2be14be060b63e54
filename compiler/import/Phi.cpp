// Builds Phi's decoder from its config.

#include "compiler/import/Families.h"
#include "compiler/import/RotaryAttention.h"

namespace zerocc {
namespace {

using mlir::Value;

Value mlp(ModelBuilder &b, Value x) {
  ModelBuilder::Scope scope(b, "mlp");
  int64_t inner = b.config["intermediate_size"].integer(1, kMostWidth);
  Value active = b.activation(b.linear("fc1", x, inner, /*bias=*/true), b.config["hidden_act"]);
  return b.linear("fc2", active, graph::shapeOf(x).back(), /*bias=*/true);
}

Value decoder(ModelBuilder &b) {
  ModelBuilder::Scope scope(b, "model");
  int64_t width = b.config["hidden_size"].integer(1, kMostWidth);
  Field epsilon = b.config["layer_norm_eps"], dropout = b.config["resid_pdrop"];
  RotaryAttention::Style style{
      .inputBias = true, .outputBias = true, .rope = {.partial = true}, .outputName = "dense"};
  if (b.config["qk_layernorm"].boolean())
    style.headNorm = [&](const std::string &which, Value heads) {
      return b.layerNorm(which + "_layernorm", heads, epsilon);
    };

  Value x = b.embedTokens("embed_tokens", width, /*padded=*/true);
  x = b.allowDowncast(b.dropout(x, b.config["embd_pdrop"]));
  RotaryAttention attention(b, width, style);
  for (int64_t layer : llvm::seq(b.config["num_hidden_layers"].integer(1, kMostLayers))) {
    ModelBuilder::Scope inLayer(b, "layers." + llvm::Twine(layer));
    // Attention and the MLP run side by side on one norm.
    Value normal = b.layerNorm("input_layernorm", x, epsilon);
    Value attended = b.dropout(attention(normal), dropout);
    x = b.residual(x, b.add(attended, b.dropout(mlp(b, normal), dropout)));
  }
  return b.layerNorm("final_layernorm", x, epsilon);
}

} // namespace

const Family kPhi{"phi", "Phi", R"({
  "vocab_size": 51200, "hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 24,
  "num_attention_heads": 32, "max_position_embeddings": 2048, "hidden_act": "gelu_new",
  "layer_norm_eps": 1e-5, "partial_rotary_factor": 0.5, "qk_layernorm": false})",
                  [](ModelBuilder &b) { b.finish(b.loss(decoder(b), /*bias=*/true)); }};

} // namespace zerocc
