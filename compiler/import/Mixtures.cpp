// The families whose MLPs are mixtures of experts.

#include "compiler/import/Decoder.h"
#include "compiler/import/Families.h"
#include "compiler/import/SparseLayers.h"

namespace zerocc {
namespace {

using mlir::Value;

void build(ModelBuilder &b, const SparseLayers::Style &style, RotaryAttention::Style attention,
           Windows windows) {
  SparseLayers sparse(b, style);
  auto mlp = [&](int64_t, Value x) { return sparse(x); };
  sparse.finish(preNormDecoder(b, {std::move(attention), std::move(windows), mlp}));
}

void buildMixtral(ModelBuilder &b) {
  SparseLayers::Style style{.inner = b.config["intermediate_size"],
                            .normalizes = true,
                            .jitter = b.config["router_jitter_noise"].number(0, 1),
                            .stored = "block_sparse_moe",
                            .gate = "w1",
                            .up = "w3",
                            .down = "w2"};
  build(b, style, {}, sameWindows(b.config, /*applies=*/true));
}

void buildOlmoe(ModelBuilder &b) {
  build(b, {b.config["intermediate_size"], b.config["norm_topk_prob"].boolean()},
        withProjectionNorms(b, b.config["clip_qkv"]), sameWindows(b.config, /*applies=*/false));
}

bool isDenseInQwen(const Field &config, int64_t layer) {
  auto names = [&](const Field &listed) { return listed.integer(0, INT32_MAX) == layer; };
  return llvm::any_of(config["mlp_only_layers"].elements(), names) ||
         (layer + 1) % config["decoder_sparse_step"].integer(1, INT32_MAX) != 0;
}

/// Every token goes through it, by as much as a gate of its own allows.
Value sharedExpert(ModelBuilder &b, Value x) {
  ModelBuilder::Scope scope(b, "mlp");
  Value shared = gatedMlp(b, "shared_expert", x, b.config["shared_expert_intermediate_size"],
                          b.config["hidden_act"]);
  Value gate = b.linear("shared_expert_gate", x, 1, /*bias=*/false);
  return b.mul(shared, b.apply<graph::SigmoidOp>(gate));
}

void buildQwen(ModelBuilder &b, RotaryAttention::Style attention, Windows windows, bool hasShared) {
  SparseLayers sparse(b, {b.config["moe_intermediate_size"], b.config["norm_topk_prob"].boolean()});
  auto mlp = [&](int64_t layer, Value x) {
    if (isDenseInQwen(b.config, layer))
      return gatedMlp(b, "mlp", x, b.config["intermediate_size"], b.config["hidden_act"]);

    Value routed = sparse(x);
    return hasShared ? b.add(routed, sharedExpert(b, x)) : routed;
  };
  sparse.finish(preNormDecoder(b, {std::move(attention), std::move(windows), mlp}));
}

void buildQwen2(ModelBuilder &b) {
  auto slides = [](int64_t layer, int64_t bound) { return layer % 2 == 0 && layer < bound; };
  buildQwen(b, {.inputBias = b.config["qkv_bias"].boolean()}, qwenWindows(b.config, slides),
            /*hasShared=*/true);
}

void buildQwen3(ModelBuilder &b) {
  buildQwen(b, withHeadNorms(b), sameWindows(b.config, b.config["use_sliding_window"].boolean()),
            /*hasShared=*/false);
}

} // namespace

const Family kMixtral{"mixtral", "Mixtral", R"({
  "vocab_size": 32000, "hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 32,
  "num_attention_heads": 32, "num_key_value_heads": 8, "max_position_embeddings": 131072,
  "hidden_act": "silu", "rms_norm_eps": 1e-5, "rope_theta": 1e6, "num_experts": 8,
  "num_experts_per_tok": 2, "router_jitter_noise": 0, "router_aux_loss_coef": 0.001})",
                      buildMixtral};

const Family kOlmoe{"olmoe", "", R"({
  "vocab_size": 50304, "hidden_size": 2048, "intermediate_size": 2048, "num_hidden_layers": 16,
  "num_attention_heads": 16, "max_position_embeddings": 4096, "hidden_act": "silu",
  "rms_norm_eps": 1e-5, "attention_bias": false, "pad_token_id": 1, "num_experts": 64,
  "num_experts_per_tok": 8, "norm_topk_prob": false, "router_aux_loss_coef": 0.01})",
                    buildOlmoe};

const Family kQwen2Moe{"qwen2_moe", "Qwen2Moe", R"({
  "vocab_size": 151936, "hidden_size": 2048, "intermediate_size": 5632, "num_hidden_layers": 24,
  "num_attention_heads": 16, "num_key_value_heads": 16, "max_position_embeddings": 32768,
  "hidden_act": "silu", "rms_norm_eps": 1e-6, "use_sliding_window": false, "sliding_window": 4096,
  "max_window_layers": 28, "qkv_bias": true, "decoder_sparse_step": 1, "num_experts": 60,
  "num_experts_per_tok": 4, "moe_intermediate_size": 1408, "shared_expert_intermediate_size": 5632,
  "norm_topk_prob": false, "router_aux_loss_coef": 0.001})",
                       buildQwen2};

const Family kQwen3Moe{"qwen3_moe", "Qwen3Moe", R"({
  "vocab_size": 151936, "hidden_size": 2048, "intermediate_size": 6144, "num_hidden_layers": 24,
  "num_attention_heads": 32, "num_key_value_heads": 4, "max_position_embeddings": 32768,
  "hidden_act": "silu", "rms_norm_eps": 1e-6, "use_sliding_window": false, "sliding_window": 4096,
  "attention_bias": false, "decoder_sparse_step": 1, "num_experts": 128, "num_experts_per_tok": 8,
  "moe_intermediate_size": 768, "norm_topk_prob": false, "router_aux_loss_coef": 0.001})",
                       buildQwen3};

} // namespace zerocc
