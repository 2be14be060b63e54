// Builds the table of angles, and the attention that rotates by it.

#include "compiler/import/RotaryAttention.h"

#include <cmath>

using namespace mlir;

namespace zerocc {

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
  Rope rope = readRope(b.config, headSize, this->style.rope);
  Value frequencies = frequenciesOf(rope);
  Value positions = b.convert(b.reshape(b.positions(), {b.rows, b.length, 1, 1}), b.getF32Type());
  Value angles = b.mul(positions, frequencies);
  cos = b.apply<math::CosOp>(angles);
  sin = b.apply<math::SinOp>(angles);
  if (rope.gain != 1) {
    cos = b.mul(cos, rope.gain);
    sin = b.mul(sin, rope.gain);
  }
}

Value RotaryAttention::frequenciesOf(const Rope &rope) {
  Value usual = b.table(rope.frequencies);
  if (rope.longFrequencies.empty() || b.length <= rope.context)
    return usual;

  // As in transformers, the furthest position of the micro-batch decides for all its rows.
  Value isWithin = b.less(b.positions(), static_cast<double>(rope.context));
  Value beyond = b.select(b.isReal(), b.select(isWithin, 0.0, 1.0), 0.0);
  return b.select(b.less(0.0, b.sumTo(beyond, {1})), b.table(rope.longFrequencies), usual);
}

std::array<Value, 3> RotaryAttention::project(Value x) {
  if (style.fusesInputs) {
    Value all = b.splitHeads(
        b.linear("qkv_proj", x, (heads + 2 * keyHeads) * headSize, style.inputBias), headSize);
    return {b.slice(all, 2, 0, heads), b.slice(all, 2, heads, keyHeads),
            b.slice(all, 2, heads + keyHeads, keyHeads)};
  }

  auto one = [&](const std::string &which, int64_t count) {
    Value projected = b.linear(which + "_proj", x, count * headSize, style.inputBias);
    return b.splitHeads(style.afterProjection ? style.afterProjection(which, projected) : projected,
                        headSize);
  };
  return {one("q", heads), one("k", keyHeads), one("v", keyHeads)};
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
  auto [query, key, value] = project(x);
  query = rotate(style.headNorm ? style.headNorm("q", query) : query);
  key = rotate(style.headNorm ? style.headNorm("k", key) : key);

  double scale = style.scale > 0 ? style.scale : 1 / std::sqrt(headSize);
  Value mixed = b.causalAttention(query, key, value, scale, window, b.config["attention_dropout"],
                                  style.softcap);
  return b.linear(style.outputName, mixed, graph::shapeOf(x).back(), style.outputBias);
}

} // namespace zerocc
