// Builds GPT-2's decoder from its config.

#include "compiler/import/Families.h"
#include "compiler/import/ModelBuilder.h"

#include <cmath>

namespace zerocc {
namespace {

using mlir::Value;

/// transformers also takes GPT-2's sizes under the names that other families use.
struct Sizes {
  explicit Sizes(const Field &config)
      : width(config["hidden_size"].orElse(config["n_embd"]).integer(1, kMostWidth / 4)),
        layers(config["num_hidden_layers"].orElse(config["n_layer"]).integer(1, kMostLayers)),
        inner(config["n_inner"] ? config["n_inner"].integer(1, kMostWidth) : 4 * width) {
    Field heads = config["num_attention_heads"].orElse(config["n_head"]);
    if (width % heads.integer(1, kMostHeads) != 0)
      heads.reject("it must divide 'n_embd', which is {}", width);
    headSize = width / heads.integer(1, kMostHeads);
  }

  int64_t width, layers, inner, headSize;
};

/// Back to the residual stream. Its random weights shrink with the number of such branches.
Value projectBack(ModelBuilder &b, Value x, const Sizes &sizes) {
  Value branch = b.conv1d("c_proj", x, sizes.width, 1 / std::sqrt(2 * sizes.layers));
  return b.dropout(branch, b.config["resid_pdrop"]);
}

Value attention(ModelBuilder &b, Value x, const Sizes &sizes, int64_t layer) {
  ModelBuilder::Scope scope(b, "attn");
  Value all = b.conv1d("c_attn", x, 3 * sizes.width);
  Value parts[3];
  for (auto [index, part] : llvm::enumerate(parts))
    part = b.splitHeads(b.slice(all, -1, index * sizes.width, sizes.width), sizes.headSize);
  double scale = b.config["scale_attn_weights"].boolean() ? 1 / std::sqrt(sizes.headSize) : 1;
  if (b.config["scale_attn_by_inverse_layer_idx"].boolean())
    scale /= layer + 1;
  return projectBack(
      b, b.causalAttention(parts[0], parts[1], parts[2], scale, 0, b.config["attn_pdrop"]), sizes);
}

Value mlp(ModelBuilder &b, Value x, const Sizes &sizes) {
  ModelBuilder::Scope scope(b, "mlp");
  Value inner = b.conv1d("c_fc", x, sizes.inner);
  return projectBack(b, b.activation(inner, b.config["activation_function"]), sizes);
}

Value decoder(ModelBuilder &b) {
  ModelBuilder::Scope scope(b, "transformer");
  Sizes sizes(b.config);
  Field epsilon = b.config["layer_norm_epsilon"];
  Field limit = b.config["max_position_embeddings"].orElse(b.config["n_positions"]);
  int64_t positions = limit.integer(1, 1 << 24);
  if (b.length > positions)
    limit.reject("the model has no embedding for later positions, so lower '--cutoff_len' from {}",
                 b.length);

  Value x = b.embedTokens("wte", sizes.width, /*padded=*/false);
  x = b.add(x, b.embedPositions("wpe", positions, sizes.width));
  x = b.allowDowncast(b.dropout(x, b.config["embd_pdrop"]));
  for (int64_t layer : llvm::seq(sizes.layers)) {
    ModelBuilder::Scope inLayer(b, "h." + llvm::Twine(layer));
    x = b.residual(x, attention(b, b.layerNorm("ln_1", x, epsilon), sizes, layer));
    x = b.residual(x, mlp(b, b.layerNorm("ln_2", x, epsilon), sizes));
  }
  return b.layerNorm("ln_f", x, epsilon);
}

} // namespace

const Family kGpt2{"gpt2", "GPT2", R"({
  "vocab_size": 50257, "n_embd": 768, "n_layer": 12, "n_head": 12, "n_positions": 1024,
  "activation_function": "gelu_new", "layer_norm_epsilon": 1e-5, "tie_word_embeddings": true,
  "resid_pdrop": 0.1, "embd_pdrop": 0.1, "attn_pdrop": 0.1, "scale_attn_weights": true,
  "scale_attn_by_inverse_layer_idx": false})",
                   [](ModelBuilder &b) { b.finish(b.loss(decoder(b))); }, /*learnsPositions=*/true};

} // namespace zerocc
