// Operators that combine the elements along axes. Integers are combined as floats, which
// Precision.h checks to be exact.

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
Tensor scan(Tensor x, int64_t axis, Tensor (*combine)(T, T), int neutral) {
  int64_t length = x.size(axis);
  for (int64_t shift = 1; shift < length; shift *= 2)
    x = combine(x, concat({expand(neutral, replaced(x.shape, axis, {shift})),
                           slice(x, axis, 0, length - shift)},
                          axis));
  return x;
}

Tensor productAlong(C c) {
  Tensor x = cast(c.has("dim") ? c.x() : reshape(c.x(), {c.x().elements()}), c.kind());
  int64_t axis = x.axis(c.integer("dim", 0));
  return slice(scan(x, axis, operator*, 1), axis, x.size(axis) - 1, 1);
}

/// For each element of `x`, a row that says whether `holds` with each along the last axis of `all`.
Tensor compareAll(T all, T x, Tensor (*holds)(T, T)) {
  return holds(all, reshape(x, joined(x.shape, {1})));
}

/// Each element's place is the number of those that come before it, at a cost of length^2.
Tensors sorted(C c) {
  c.skip({"stable"});
  int64_t axis = c.axis(-1), length = c.x().size(axis);
  Tensor x = moveAxes(c.x(), {axis}, {-1}), keys = detach(c.flag("descending") ? -x : x);
  Tensor others = reshape(keys, replaced(x.shape, x.rank() - 1, {1, length}));
  Tensor before = where(iota({length, length}, 1) < iota({length, length}, 0),
                        compareAll(others, keys, operator<=), compareAll(others, keys, operator<));
  Tensor lands = equal(sumAlong(before, -1), iota({length}, 0));
  auto arrange = [&](T values) {
    Tensor moved = sumAlong(where(lands, reshape(values, joined(values.shape, {1})), 0), -2);
    return moveAxes(reshape(moved, x.shape), {-1}, {axis});
  };
  return {arrange(x), arrange(iota({length}, 0))};
}

Tensor bucketize(C c) {
  c.skip({"out_int32"});
  return sumAlong(c.flag("right") ? compareAll(c.y(), c.x(), operator<=)
                                  : compareAll(c.y(), c.x(), operator<),
                  -1);
}

Tensor isAmong(C c) {
  Tensor hits = sumAlong(compareAll(reshape(c.y(), {c.y().elements()}), c.x(), equal), -1);
  c.skip({"assume_unique"});
  return (hits > 0) ^ c.flag("invert");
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
      {"sort", sorted},
      {"argsort", [](C c) { return sorted(c)[1]; }},
      {"bucketize", bucketize},
      {"isin", isAmong},
      {"any", [](C c) { return sum(cast(c.x(), Kind::Bool), c.axes()) > 0; }},
      {"all", [](C c) { return equal(sum(~cast(c.x(), Kind::Bool), c.axes()), 0); }},
      {"count_nonzero", [](C c) { return sum(cast(c.x(), Kind::Bool), c.axes()); }},
      {"logsumexp", [](C c) { return logSumExp(c.x(), c.axes()); }},
      {"linalg_vector_norm", [](C c) { return vectorNorm(c.x(), c.number("ord", 2), c.axes()); }},
      {"linalg_norm", norm},
      {"cumsum", [](C c) { return scan(cast(c.x(), c.kind()), c.axis(), operator+, 0); }},
      {"cumprod", [](C c) { return scan(cast(c.x(), c.kind()), c.axis(), operator*, 1); }},
      {"prod", productAlong},
      {"diff", differences},
  };
}

} // namespace zerocc::torch
