// Phi-3: Llama with its projections stored together.

#include "compiler/import/Decoder.h"
#include "compiler/import/Families.h"

namespace zerocc {

static void build(ModelBuilder &b) {
  auto mlp = [&](int64_t, mlir::Value x) {
    ModelBuilder::Scope scope(b, "mlp");
    int64_t inner = b.config["intermediate_size"].integer(1, kMostWidth);
    mlir::Value both = b.linear("gate_up_proj", x, 2 * inner, /*bias=*/false);
    mlir::Value gate = b.activation(b.slice(both, 1, 0, inner), b.config["hidden_act"]);
    return b.linear("down_proj", b.mul(gate, b.slice(both, 1, inner, inner)),
                    graph::shapeOf(x).back(), /*bias=*/false);
  };

  DecoderStyle style{
      .attention = {.fusesInputs = true, .rope = {.partial = true, .scalesOnlyAsLongrope = true}},
      .windows = sameWindows(b.config, /*applies=*/true),
      .mlp = mlp,
      .branchDropout = b.config["resid_pdrop"]};
  b.finish(b.loss(preNormDecoder(b, style)));
}

const Family kPhi3{"phi3", "Phi3", R"({
  "vocab_size": 32064, "hidden_size": 3072, "intermediate_size": 8192, "num_hidden_layers": 32,
  "num_attention_heads": 32, "max_position_embeddings": 4096, "hidden_act": "silu",
  "original_max_position_embeddings": 4096, "rms_norm_eps": 1e-5, "pad_token_id": 32000})",
                   build};

} // namespace zerocc
