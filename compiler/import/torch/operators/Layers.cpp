// Products, attention and norms.

#include "compiler/import/torch/Operators.h"

namespace zerocc::torch {
namespace {

Tensor linear(C c) {
  if (c.y().rank() == 1)
    return matmul(c.x(), c.y()) + c.tensor("bias", 0);
  return reshape(matmul(asMatrix(c.x()), swapAxes(c.y(), 0, 1)) + c.tensor("bias", 0), c.shape());
}

Tensor addProduct(C c, Call::Name right) {
  Tensor scaled = matmul(c.y(), c.tensor(right)) * c.tensor("alpha", 1), addend = c.x();
  return c.number("beta", 1) == 0 ? scaled : scaled + addend * c.tensor("beta", 1);
}

Tensor bilinear(C c) {
  Tensor weight = c.tensor("weight"), right = asMatrix(c.y());
  Tensor partial = matmul(right, swapAxes(asMatrix(weight), 0, 1));
  Tensor left = reshape(c.x(), {right.size(0), 1, weight.size(1)});
  Tensor terms = reshape(partial, {right.size(0), weight.size(0), weight.size(1)}) * left;
  return reshape(sumAlong(terms, -1), c.shape()) + c.tensor("bias", 0);
}

Tensor contract(C c, const Shape &ofX, const Shape &ofY) {
  Shape last = range(-std::ssize(ofX), 0);
  Tensor x = moveAxes(c.x(), ofX, last), y = moveAxes(c.y(), ofY, last);
  int64_t length = elementsOf(Shape(x.shape.end() - std::ssize(ofX), x.shape.end()));
  require(length > 0);
  auto rows = [&](T each) { return reshape(each, {each.elements() / length, length}); };
  return reshape(matmul(rows(x), swapAxes(rows(y), 0, 1)), c.shape());
}

/// It is written out, and `graph-fuse-attention` finds it as it does one that a user wrote out.
Tensor attention(C c) {
  Tensor query = c.x(), key = c.y(), value = c.tensor("value");
  if (c.flag("enable_gqa"))
    for (Tensor *heads : {&key, &value})
      *heads = repeatEach(*heads, -3, query.size(-3) / std::max<int64_t>(heads->size(-3), 1));
  Tensor scores =
      matmul(query, swapAxes(key, -1, -2)) * c.number("scale", 1 / std::sqrt(query.size(-1)));
  if (Shape square{scores.size(-2), scores.size(-1)}; c.flag("is_causal"))
    scores = where(iota(square, 1) <= iota(square, 0), scores, -kInfinity);
  if (Tensor mask = c.tensor("attn_mask", 0); mask.kind == Kind::Bool)
    scores = where(mask, scores, -kInfinity);
  else
    scores = scores + mask;
  return matmul(dropout(softmaxOfRows(scores), c.number("dropout_p", 0)), value);
}

Tensor normalize(T x, const Shape &axes, double epsilon) {
  return x * rsqrt(mean(x * x, axes) + epsilon);
}

Tensor standardize(T x, const Shape &axes, double epsilon) {
  return normalize(x - mean(x, axes), axes, epsilon);
}

Shape normalizedAxes(C c) { return range(-std::ssize(c.integers("normalized_shape")), 0); }
double epsilonOf(C c) { return c.number("eps", 1e-5); }

Tensor layerNorm(C c) {
  return standardize(c.x(), normalizedAxes(c), epsilonOf(c)) * c.tensor("weight", 1) +
         c.tensor("bias", 0);
}

Tensor rmsNorm(C c) {
  double epsilon = c.number("eps", std::numeric_limits<float>::epsilon());
  return normalize(c.x(), normalizedAxes(c), epsilon) * c.tensor("weight", 1);
}

Tensor perChannel(C c, Call::Name name) { return along(c.tensor(name), c.x(), 1); }

Tensor scaleChannels(C c, T x) {
  Tensor scaled = c.has("weight") ? x * perChannel(c, "weight") : x;
  return c.has("bias") ? scaled + perChannel(c, "bias") : scaled;
}

Tensor groupNorm(C c) {
  Tensor x = c.x();
  int64_t groups = x.size(0) * c.integer("num_groups");
  require(groups > 0);
  Tensor rows = reshape(x, {groups, x.elements() / groups});
  return scaleChannels(c, reshape(standardize(rows, {1}, epsilonOf(c)), x.shape));
}

Tensor channelNorm(C c, bool measures, const Shape &axes) {
  c.skip({"momentum"});
  if (measures && c.has("running_mean"))
    fail("it updates running statistics, which would differ with the layout; call .eval() on the "
         "layer to freeze them, give it track_running_stats=False, or use GroupNorm or LayerNorm");
  if (measures)
    return scaleChannels(c, standardize(c.x(), axes, epsilonOf(c)));
  return scaleChannels(c, (c.x() - perChannel(c, "running_mean")) *
                              rsqrt(perChannel(c, "running_var") + epsilonOf(c)));
}

Shape allAxesBut(T x, int64_t axis) { return replaced(range(0, x.rank()), x.axis(axis), {}); }

Tensor weightNorm(C c) {
  // Here -1 stands for no axis.
  Shape axes = c.integer("dim", 0) == -1 ? range(0, c.x().rank()) : allAxesBut(c.x(), c.axis(0));
  return c.x() * (c.y() / vectorNorm(c.x(), 2, axes));
}

} // namespace

Operators layerOperators() {
  return {
      {"linear", linear},
      {"matmul bmm dot mm mv", [](C c) { return matmul(c.x(), c.y()); }},
      {"addmm", [](C c) { return addProduct(c, "mat2"); }},
      {"baddbmm", [](C c) { return addProduct(c, "batch2"); }},
      {"outer", [](C c) { return reshape(c.x(), {c.x().elements(), 1}) * c.y(); }},
      {"inner", [](C c) { return contract(c, {-1}, {-1}); }},
      {"tensordot",
       [](C c) { return contract(c, c.integers("dims_self"), c.integers("dims_other")); }},
      {"bilinear", bilinear},
      {"einsum",
       [](C c) {
         c.skip({"path"});
         return einsum(c.text("equation"), c.tensors("tensors"));
       },
       Aliasing::WithEachTensor},
      {"scaled_dot_product_attention", attention},

      {"layer_norm", layerNorm},
      {"rms_norm", rmsNorm},
      {"group_norm", groupNorm},
      {"batch_norm", [](C c) { return channelNorm(c, c.flag("training"), allAxesBut(c.x(), 1)); }},
      {"instance_norm",
       [](C c) { return channelNorm(c, c.flag("use_input_stats"), range(2, c.x().rank())); }},
      {"_weight_norm", weightNorm},
  };
}

} // namespace zerocc::torch
