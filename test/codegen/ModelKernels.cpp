#include "test/codegen/KernelSet.h"

#include <fmt/core.h>

using namespace mlir;
using namespace zerocc::graph;

namespace zerocc::codegen {
namespace {

Value widened(KernelBuilder &b, ArrayRef<int64_t> shape) {
  return b.convert(b.floats(shape, b.getBF16Type()), b.getF32Type());
}

Value narrowed(KernelBuilder &b, Value tensor) { return b.convert(tensor, b.getBF16Type()); }

Value inverseRms(KernelBuilder &b, Value x) {
  return b.apply<math::RsqrtOp>(b.add(b.mean(b.mul(x, x), -1), 1e-5));
}

Outputs rmsNorm(KernelBuilder &b, int64_t width) {
  Value x = b.add(widened(b, {2, 3, width}), widened(b, {2, 3, width})), scale = inverseRms(b, x);
  return {narrowed(b, x), narrowed(b, b.mul(b.mul(x, scale), widened(b, {width}))), scale};
}

Outputs layerNormBackward(KernelBuilder &b, int64_t width) {
  Value x = b.floats({5, width}), centred = b.sub(x, b.mean(x, -1));
  Value scale = inverseRms(b, centred), normal = b.mul(centred, scale);
  Value cotangent = b.mul(b.floats({5, width}), b.floats({width}));
  Value along = b.mul(normal, b.mean(b.mul(cotangent, normal), -1));
  return {b.mul(b.sub(b.sub(cotangent, b.mean(cotangent, -1)), along), scale)};
}

Outputs crossEntropy(KernelBuilder &b, int64_t classes) {
  Value logits = b.floats({2, classes}, b.getF32Type(), -9, 9);
  Value isTarget =
      b.equal(b.iota({2, classes}, 1), b.input({2, 1}, b.getI32Type(), {classes - 1.0, 7}));
  Value shifted = b.sub(logits, b.reduce(Reduction::Max, logits, 1));
  Value weights = b.apply<math::ExpOp>(shifted), total = b.sum(weights, 1);
  Value loss = b.sub(b.apply<math::LogOp>(total), b.sum(b.select(isTarget, shifted, 0.0), 1));
  return {loss, narrowed(b, b.sub(b.div(weights, total), b.select(isTarget, 1.0, 0.0)))};
}

Outputs rotary(KernelBuilder &b, int64_t headSize, int64_t turned) {
  int64_t heads = 3, half = turned / 2;
  Value x = b.reshape(widened(b, {10, heads * headSize}), {2, 5, heads, headSize});
  Value swapped = b.concat({b.neg(b.slice(x, 3, half, half)), b.slice(x, 3, 0, half)}, 3);
  Value cosines = b.mul(b.slice(x, 3, 0, turned), b.floats({2, 5, 1, turned}));
  Value rotated = b.add(cosines, b.mul(swapped, b.floats({2, 5, 1, turned})));
  if (turned < headSize)
    rotated = b.concat({rotated, b.slice(x, 3, turned, headSize - turned)}, 3);
  return {narrowed(b, rotated)};
}

/// The queries and keys of a joined product, rotated, and its values: 5, 2 and 2 heads of a token.
Outputs splitHeads(KernelBuilder &b, int64_t half) {
  Value all = widened(b, {2, 3, 9, 2 * half}), sines = b.floats({2, 3, 1, half});
  auto rotate = [&](Value x) {
    Value first = b.slice(x, 3, 0, half), second = b.slice(x, 3, half, half);
    return b.concat({b.sub(first, b.mul(second, sines)), b.add(second, b.mul(first, sines))}, 3);
  };
  return {narrowed(b, rotate(b.slice(all, 2, 0, 5))), narrowed(b, rotate(b.slice(all, 2, 5, 2))),
          narrowed(b, b.slice(all, 2, 7, 2))};
}

void addLayers(KernelSet &set) {
  for (int64_t width : {5, 576, 4096})
    set.add(fmt::format("rms_norm_{}", width), [&](auto &b) { return rmsNorm(b, width); });
  for (int64_t width : {64, 771})
    set.add(fmt::format("layer_norm_backward_{}", width),
            [&](auto &b) { return layerNormBackward(b, width); });
  for (int64_t classes : {50257, 128256})
    set.add(fmt::format("cross_entropy_{}", classes),
            [&](auto &b) { return crossEntropy(b, classes); });
  set.add("rotary", [](auto &b) { return rotary(b, 64, 64); });
  set.add("partial_rotary", [](auto &b) { return rotary(b, 80, 36); });
  set.add("rotary_in_a_wide_row",
          [](KernelBuilder &b) { return Outputs{b.reshape(rotary(b, 32, 16)[0], {10, 96})}; });
  for (int64_t half : {32, 11})
    set.add(fmt::format("split_heads_{}", half), [&](auto &b) { return splitHeads(b, half); });
  set.add("rotary_table", [](KernelBuilder &b) {
    Value positions = b.convert(b.integers({40, 1}, 0, 131072), b.getF32Type());
    Value angles = b.mul(positions, b.input({6}, b.getF32Type(), {1, 0.75, 0.3, 0.1, 1e-3, 1e-6}));
    return Outputs{b.apply<math::SinOp>(angles), b.apply<math::CosOp>(angles)};
  });
  set.add("rotary_table_of_the_longest_row", [](KernelBuilder &b) {
    Value angles = b.convert(b.integers({200}, 1 << 17, 1 << 24), b.getF32Type());
    return Outputs{b.apply<math::SinOp>(angles), b.apply<math::CosOp>(angles)};
  });
  set.add("split_qkv", [](KernelBuilder &b) {
    Value all = b.add(b.floats({7, 300}), b.floats({300}));
    return Outputs{b.slice(all, 1, 0, 100), b.slice(all, 1, 100, 100), b.slice(all, 1, 200, 100)};
  });
  set.add("join_qkv", [](KernelBuilder &b) {
    auto part = [&] { return b.reshape(b.floats({2, 3, 4, 25}, b.getF16Type()), {6, 100}); };
    return Outputs{b.concat({part(), part(), part()}, 1)};
  });
  set.add("join_chunks", [](KernelBuilder &b) {
    Value first = b.floats({4, 40});
    return Outputs{
        b.concat({b.mul(first, inverseRms(b, first)), b.floats({4, 40}), b.floats({1, 40})}, 0)};
  });
  set.add("heads_first", [](KernelBuilder &b) {
    return Outputs{b.transpose(widened(b, {2, 5, 3, 48}), {0, 2, 1, 3})};
  });
  set.add("embedding_with_dropout", [](KernelBuilder &b) {
    Value rows = b.gather(b.floats({11, 70}, b.getBF16Type()), b.integers({4, 6}, -2, 12));
    return Outputs{b.select(b.less(b.uniform({4, 6, 70}, 2), 0.25), 0.0, rows)};
  });
  set.add("random_with_keys_that_carry", [](KernelBuilder &b) {
    Value keys = b.input({3, 2}, b.getI32Type(), {-1, 5, -37, -1, -69, INT32_MAX});
    auto type = mlir::RankedTensorType::get({3, 70}, b.getF32Type());
    return Outputs{graph::RandomOp::create(b, type, keys, b.integers({1}, 0, 1000))};
  });
  set.add("gathered_integers", [](KernelBuilder &b) {
    return Outputs{b.gather(b.integers({11, 21}, -50, 50), b.integers({4, 6}, -2, 12))};
  });
  set.add("swiglu", [](KernelBuilder &b) {
    Value gate = widened(b, {3, 1536});
    Value silu = b.div(gate, b.add(b.apply<math::ExpOp>(b.neg(gate)), 1.0));
    return Outputs{narrowed(b, b.mul(silu, widened(b, {3, 1536})))};
  });
  set.add("weight_gradients_by_block", [](KernelBuilder &b) {
    Value cotangent = b.reshape(widened(b, {64, 300}), {2, 32, 300});
    Value normal = b.reshape(b.mul(b.floats({64, 300}), b.floats({64, 1})), {2, 32, 300});
    return Outputs{b.sum(cotangent, 1), b.sum(b.mul(cotangent, normal), 1)};
  });
  set.add("weight_gradient", [](KernelBuilder &b) {
    return Outputs{b.reshape(b.sum(b.floats({9, 1, 1100}), 0), {1100})};
  });
  set.add("long_columns", [](KernelBuilder &b) {
    Value x = widened(b, {70, 20}), largest = b.reduce(Reduction::Max, x, 0);
    return Outputs{largest, b.sum(b.sub(x, largest), 0)};
  });
  set.add("long_columns_of_long_columns",
          [](KernelBuilder &b) { return Outputs{b.sum(b.sum(b.floats({65, 67, 5}), 1), 0)}; });
  set.add("total", [](KernelBuilder &b) { return Outputs{b.sumTo(b.floats({1000, 1}), {1})}; });
}

template <typename... Ops>
void addFunctions(KernelSet &set, const std::string &name, double low, double high) {
  set.add(name, [&](KernelBuilder &b) {
    Value x = b.floats({4, 256}, b.getF32Type(), low, high);
    return Outputs{b.apply<Ops>(x)...};
  });
}

void addCorners(KernelSet &set) {
  addFunctions<math::ExpOp, math::TanhOp, math::CbrtOp, math::AtanOp>(set, "far", -100, 100);
  addFunctions<math::TanhOp, math::ErfOp, math::ExpM1Op>(set, "near", -4, 4);
  addFunctions<math::TanhOp, math::ErfOp, math::ExpM1Op, math::Log1pOp>(set, "tiny", -1e-3, 1e-3);
  addFunctions<math::LogOp, math::SqrtOp, math::RsqrtOp>(set, "positive", 0, 3);
  set.add("special_values", [](KernelBuilder &b) {
    Value x = b.input({64}, b.getF32Type(), {0, -1, kInfinity, -kInfinity, kNan});
    return Outputs{b.apply<math::ExpOp>(x),   b.apply<math::LogOp>(x),
                   b.apply<math::TanhOp>(x),  b.apply<math::ErfOp>(x),
                   b.apply<math::RsqrtOp>(x), b.select(b.apply<math::IsInfOp>(x), 1.0, x)};
  });
  set.add("narrowing", [](KernelBuilder &b) {
    // Ties towards each neighbour, overflow and subnormals.
    Value x = b.input({37}, b.getF32Type(),
                      {1 + 0x1p-8, 1 + 0x3p-8, 1 + 0x1p-11, 1 + 0x3p-11, 3.4e38, 65520, -1e-39,
                       3e-7, kInfinity, kNan});
    return Outputs{narrowed(b, x), b.convert(x, b.getF16Type())};
  });
  set.add("every_op_rounds", [](KernelBuilder &b) {
    Outputs outputs;
    for (Type type : {b.getBF16Type(), b.getF16Type()}) {
      Value x = b.floats({3, 50}, type), y = b.floats({3, 50}, type);
      outputs.push_back(b.sub(b.add(b.mul(x, y), 100.0), 100.0));
    }
    return outputs;
  });
  set.add("maximum_with_nan", [](KernelBuilder &b) {
    // A NaN every 212 elements falls in another lane of each row, and misses some rows.
    Numbers numbers(212, -kInfinity);
    numbers[1] = kNan;
    numbers[150] = -3;
    return Outputs{b.reduce(Reduction::Max, b.input({53, 99}, b.getF32Type(), numbers), 1)};
  });
}

struct ModelKernels : KernelSet {
  ModelKernels() {
    addLayers(*this);
    addCorners(*this);
  }
};

} // namespace

const KernelSet &modelKernels() {
  static const ModelKernels set;
  return set;
}

} // namespace zerocc::codegen
