// Operators that combine the elements along axes. Integers are combined as floats.

#include "compiler/import/torch/Operators.h"

namespace zerocc::torch {
namespace {

Tensor variance(C c) {
  Tensor deviations = c.x() - mean(c.x(), c.axes());
  Tensor squares = sum(deviations * deviations, c.axes());
  int64_t count = c.x().elements() / squares.elements();
  double correction = c.number("correction", c.flag("unbiased", true));
  return squares / std::max(static_cast<double>(count) - correction, 0.0);
}

Tensor deviation(C c) {
  Tensor squared = variance(c), isZero = equal(squared, 0);
  return where(isZero, 0, sqrt(where(isZero, 1, squared)));
}

/// A `direction` of -1 turns a maximum into a minimum.
Results extreme(C c, int direction) {
  if (c.has("other"))
    return direction > 0 ? maximum(c.x(), c.y()) : minimum(c.x(), c.y());
  if (c.resultCount() == 1)
    return amax(c.x() * direction, c.axes()) * direction;
  Tensors found = firstMax(c.x() * direction, c.axis());
  return Tensors{found[0] * direction, found[1]};
}

Tensor indexOfExtreme(C c, int direction) {
  Tensor x = c.has("dim") ? c.x() : reshape(c.x(), {c.x().elements()});
  return firstMax(x * direction, c.integer("dim", 0))[1];
}

Tensors topK(C c) {
  constexpr int64_t kMost = 64;
  int64_t axis = c.axis(-1), count = c.integer("k");
  if (count > kMost)
    fail("'k' is {}, and the limit is {}; lower it", count, kMost);
  c.skip({"sorted"});
  // Minus infinity then marks only what has been taken.
  Tensor left = atLeast(detach(c.x()) * (c.flag("largest", true) ? 1.0 : -1.0),
                        std::numeric_limits<float>::lowest());
  Tensors values, indices;
  while (std::ssize(indices) < count) {
    Tensor chosen = equal(iota(left.shape, axis), indices.emplace_back(firstMax(left, axis)[1]));
    values.push_back(sumAlong(where(chosen, c.x(), 0), axis));
    left = where(chosen, -kInfinity, left);
  }
  return {concat(values, axis), concat(indices, axis)};
}

/// In as many steps as the length has bits.
Tensor cumulativeSum(C c) {
  Tensor sums = cast(c.x(), c.kind());
  int64_t axis = c.axis(), length = sums.size(axis);
  for (int64_t shift = 1; shift < length; shift *= 2)
    sums = sums + concat({expand(0, replaced(sums.shape, axis, {shift})),
                          slice(sums, axis, 0, length - shift)},
                         axis);
  return sums;
}

Tensor differences(C c) {
  int64_t axis = c.axis(-1);
  Tensor none = expand(0, {0});
  Tensor x = concat({c.tensor("prepend", none), c.x(), c.tensor("append", none)}, axis);
  if (c.integer("n", 1) != 1)
    fail("only an 'n' of 1 is supported; call it several times");
  return slice(x, axis, 1, x.size(axis) - 1) - slice(x, axis, 0, x.size(axis) - 1);
}

Tensor norm(C c) {
  if (c.has("ord") && c.axes().size() > 1 && !(c.isText("ord") && c.text("ord") == "fro"))
    fail("of the norms of a matrix, only Frobenius's is supported; use that");
  return vectorNorm(c.x(), c.isText("ord") ? 2 : c.number("ord", 2), c.axes());
}

} // namespace

Operators reductionOperators() {
  return {
      {"sum", [](C c) { return sum(cast(c.x(), c.kind()), c.axes()); }},
      {"mean", [](C c) { return mean(c.x(), c.axes()); }},
      {"var", variance},
      {"std", deviation},
      {"var_mean", [](C c) { return Tensors{variance(c), mean(c.x(), c.axes())}; }},
      {"std_mean", [](C c) { return Tensors{deviation(c), mean(c.x(), c.axes())}; }},
      {"max amax", [](C c) { return extreme(c, 1); }},
      {"min amin", [](C c) { return extreme(c, -1); }},
      {"argmax", [](C c) { return indexOfExtreme(c, 1); }},
      {"argmin", [](C c) { return indexOfExtreme(c, -1); }},
      {"topk", topK},
      {"any", [](C c) { return sum(cast(c.x(), Kind::Bool), c.axes()) > 0; }},
      {"all", [](C c) { return equal(sum(~cast(c.x(), Kind::Bool), c.axes()), 0); }},
      {"count_nonzero", [](C c) { return sum(cast(c.x(), Kind::Bool), c.axes()); }},
      {"logsumexp", [](C c) { return logSumExp(c.x(), c.axes()); }},
      {"linalg_vector_norm", [](C c) { return vectorNorm(c.x(), c.number("ord", 2), c.axes()); }},
      {"linalg_norm", norm},
      {"cumsum", cumulativeSum},
      {"diff", differences},
  };
}

} // namespace zerocc::torch
