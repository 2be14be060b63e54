// Llama, and the families that differ from it only in biases, windows and per-head norms.

#include "compiler/import/Decoder.h"
#include "compiler/import/Families.h"

namespace zerocc {
namespace {

void build(ModelBuilder &b, const DecoderStyle &style) {
  b.finish(b.loss(preNormDecoder(b, style)));
}

void buildLlama(ModelBuilder &b) {
  bool bias = b.config["attention_bias"].boolean();
  auto mlp = [&](int64_t, mlir::Value x) {
    return gatedMlp(b, "mlp", x, b.config["intermediate_size"], b.config["hidden_act"],
                    b.config["mlp_bias"].boolean());
  };
  build(b,
        {{.inputBias = bias, .outputBias = bias}, sameWindows(b.config, /*applies=*/false), mlp});
}

void buildMistral(ModelBuilder &b) {
  build(b, {{}, windowsByLayer(b.config, [](int64_t) { return true; })});
}

bool isLate(int64_t layer, int64_t firstSliding) { return layer >= firstSliding; }

void buildQwen2(ModelBuilder &b) { build(b, {{.inputBias = true}, qwenWindows(b.config, isLate)}); }

void buildQwen3(ModelBuilder &b) { build(b, {withHeadNorms(b), qwenWindows(b.config, isLate)}); }

} // namespace

const Family kLlama{"llama", "Llama", R"({
  "vocab_size": 32000, "hidden_size": 4096, "intermediate_size": 11008, "num_hidden_layers": 32,
  "num_attention_heads": 32, "max_position_embeddings": 2048, "hidden_act": "silu",
  "rms_norm_eps": 1e-6, "attention_bias": false, "mlp_bias": false})",
                    buildLlama};

const Family kMistral{"mistral", "Mistral", R"({
  "vocab_size": 32000, "hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 32,
  "num_attention_heads": 32, "num_key_value_heads": 8, "max_position_embeddings": 131072,
  "hidden_act": "silu", "rms_norm_eps": 1e-6, "sliding_window": 4096})",
                      buildMistral};

const Family kQwen2{"qwen2", "Qwen2", R"({
  "vocab_size": 151936, "hidden_size": 4096, "intermediate_size": 22016, "num_hidden_layers": 32,
  "num_attention_heads": 32, "num_key_value_heads": 32, "max_position_embeddings": 32768,
  "hidden_act": "silu", "rms_norm_eps": 1e-6, "use_sliding_window": false, "sliding_window": 4096,
  "max_window_layers": 28})",
                    buildQwen2};

const Family kQwen3{"qwen3", "Qwen3", R"({
  "vocab_size": 151936, "hidden_size": 4096, "intermediate_size": 22016, "num_hidden_layers": 32,
  "num_attention_heads": 32, "num_key_value_heads": 32, "max_position_embeddings": 32768,
  "hidden_act": "silu", "rms_norm_eps": 1e-6, "use_sliding_window": false, "sliding_window": 4096,
  "max_window_layers": 28, "head_dim": 128, "attention_bias": false})",
                    buildQwen3};

} // namespace zerocc
