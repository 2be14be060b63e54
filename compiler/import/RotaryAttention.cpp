// Computes rotary frequencies, with their scaling, and builds the attention that uses them.

#include "compiler/import/RotaryAttention.h"

#include <cmath>
#include <numbers>

using namespace mlir;

namespace zerocc {

/// Llama 3 slows the waves that are long beside its first context, and blends into the short ones.
static void scaleAsLlama3(std::vector<float> &frequencies, const Field &config, const Field &rope) {
  double factor = rope["factor"].number(1e-3, 1e6);
  double low = rope["low_freq_factor"].number(1e-3, 1e6);
  double high = rope["high_freq_factor"].number(low + 1e-3, 2e6);
  int64_t context = config["original_max_position_embeddings"]
                        .orElse(rope["original_max_position_embeddings"])
                        .orElse(config["max_position_embeddings"])
                        .integer(1, INT32_MAX);
  for (float &frequency : frequencies) {
    double turns = context * static_cast<double>(frequency) / (2 * std::numbers::pi);
    double kept = std::clamp((turns - low) / (high - low), 0.0, 1.0);
    frequency *= kept + (1 - kept) / factor;
  }
}

std::vector<float> rotaryFrequencies(const Field &config, int64_t headSize, bool partial) {
  Field rope = config["rope_scaling"].isSet() ? config["rope_scaling"] : config["rope_parameters"];
  for (const std::string &key : rope.keys())
    if (rope[key].value().is_object() || key == "mrope_section")
      rope[key].reject("only one set of rotary positions for all layers is supported");

  Field share = rope["partial_rotary_factor"].orElse(config["partial_rotary_factor"]);
  auto width = static_cast<int64_t>(share ? headSize * share.number(0, 1) : headSize);
  if (!partial && width != headSize)
    share.reject("this model type rotates whole heads, so remove the key");
  if (width == 0 || width % 2 != 0)
    (share ? share : config["head_dim"])
        .reject("{} elements of each head would be rotated, which must be an even number", width);

  // Rounded as transformers rounds them: a last-place error grows with the position.
  Field theta = rope["rope_theta"].orElse(config["rope_theta"]);
  float base = theta ? theta.number(1, 1e30) : 10000;
  std::vector<float> frequencies;
  for (int64_t element = 0; element < width; element += 2)
    frequencies.push_back(1 / std::pow(base, static_cast<float>(element) / width));

  enum Scaling { None, Linear, Llama3 };
  Field type = rope["rope_type"].orElse(rope["type"]);
  size_t scaling = type ? type.choice({"default", "linear", "llama3"}) : size_t{None};
  if (scaling == Linear)
    for (float &frequency : frequencies)
      frequency /= static_cast<float>(rope["factor"].number(1e-3, 1e6));
  if (scaling == Llama3)
    scaleAsLlama3(frequencies, config, rope);
  return frequencies;
}

RotaryAttention::RotaryAttention(ModelBuilder &b, int64_t width, Style style)
    : b(b), style(std::move(style)) {
  Field headCount = b.config["num_attention_heads"];
  Field keyHeadCount = b.config["num_key_value_heads"].orElse(headCount);
  heads = headCount.integer(1, kMostHeads);
  keyHeads = keyHeadCount.integer(1, kMostHeads);
  if (heads % keyHeads != 0)
    keyHeadCount.reject("it must divide 'num_attention_heads', which is {}", heads);
  Field size = b.config["head_dim"];
  if (!size && width % heads != 0)
    headCount.reject("it must divide 'hidden_size', which is {}, or 'head_dim' be given", width);
  headSize = size ? size.integer(1, kMostWidth / heads) : width / heads;

  ModelBuilder::Scope scope(b, "rotary_emb");
  Value frequencies = b.table(rotaryFrequencies(b.config, headSize, this->style.partialRotary));
  Value positions = b.convert(b.reshape(b.positions(), {b.rows, b.length, 1, 1}), b.getF32Type());
  Value angles = b.mul(positions, frequencies);
  cos = b.apply<math::CosOp>(angles);
  sin = b.apply<math::SinOp>(angles);
}

Value RotaryAttention::rotate(Value x) {
  int64_t half = graph::shapeOf(cos).back();
  Value first = b.slice(x, -1, 0, half), second = b.slice(x, -1, half, half);
  SmallVector<Value> parts{b.sub(b.mul(first, cos), b.mul(second, sin)),
                           b.add(b.mul(second, cos), b.mul(first, sin))};
  if (2 * half < headSize)
    parts.push_back(b.slice(x, -1, 2 * half, headSize - 2 * half));
  return b.concat(parts, -1);
}

Value RotaryAttention::operator()(Value x, int64_t window) {
  ModelBuilder::Scope scope(b, "self_attn");
  auto project = [&](StringRef name, int64_t count) {
    return b.splitHeads(b.linear(name, x, count * headSize, style.inputBias), headSize);
  };
  Value query = project("q_proj", heads);
  Value key = project("k_proj", keyHeads);
  Value value = project("v_proj", keyHeads);
  query = rotate(style.headNorm ? style.headNorm("q", query) : query);
  key = rotate(style.headNorm ? style.headNorm("k", key) : key);
  Value mixed = b.causalAttention(query, key, value, 1 / std::sqrt(headSize), window,
                                  b.config["attention_dropout"]);
  return b.linear(style.outputName, mixed, graph::shapeOf(x).back(), style.outputBias);
}

} // namespace zerocc
