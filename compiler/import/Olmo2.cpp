// OLMo 2, whose norms follow each sublayer instead of preceding it.

#include "compiler/import/Decoder.h"
#include "compiler/import/Families.h"

namespace zerocc {

static mlir::Value decoder(ModelBuilder &b) {
  ModelBuilder::Scope scope(b, "model");
  int64_t width = b.config["hidden_size"].integer(1, kMostWidth);
  Field epsilon = b.config["rms_norm_eps"];
  mlir::Value x = b.allowDowncast(b.embedTokens("embed_tokens", width, /*padded=*/true));
  RotaryAttention attention(b, width, withProjectionNorms(b));

  for (int64_t layer : llvm::seq(b.config["num_hidden_layers"].integer(1, kMostLayers))) {
    ModelBuilder::Scope inLayer(b, "layers." + llvm::Twine(layer));
    x = b.residual(x, b.rmsNorm("post_attention_layernorm", attention(x), epsilon));

    mlir::Value fed = gatedMlp(b, "mlp", x, b.config["intermediate_size"], b.config["hidden_act"]);
    x = b.residual(x, b.rmsNorm("post_feedforward_layernorm", fed, epsilon));
  }
  return b.rmsNorm("norm", x, epsilon);
}

const Family kOlmo2{"olmo2", "Olmo2", R"({
  "vocab_size": 50304, "hidden_size": 4096, "intermediate_size": 11008, "num_hidden_layers": 32,
  "num_attention_heads": 32, "max_position_embeddings": 2048, "hidden_act": "silu",
  "rms_norm_eps": 1e-5, "attention_bias": false, "pad_token_id": 1})",
                    [](ModelBuilder &b) { b.finish(b.loss(decoder(b))); }};

} // namespace zerocc
