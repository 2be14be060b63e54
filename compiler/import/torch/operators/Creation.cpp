// New tensors, random ones, and copies.

#include "compiler/import/torch/Operators.h"

#include <numbers>

namespace zerocc::torch {
namespace {

/// Of a tensor that stands as a pattern, only the shape and the type matter.
const Shape &newShape(C c) {
  c.skip({"self", "size", "n", "m", "steps"});
  return c.shape();
}

Tensor filled(C c, T value) { return expand(cast(value, c.kind()), newShape(c)); }

Tensor arange(C c) {
  c.skip({"end"});
  return iota(c.shape(), 0) * c.tensor("step", 1) + c.tensor("start", 0);
}

Tensor linspace(C c) {
  double start = c.number("start"), end = c.number("end");
  auto gaps = static_cast<double>(std::max<int64_t>(c.integer("steps") - 1, 1));
  return iota(newShape(c), 0) * (end - start) / gaps + start;
}

/// By the method of Box and Muller.
Tensor normal(C c) {
  Tensor radius = sqrt(log(1 - uniform(newShape(c))) * -2);
  return radius * onFloats("math.cos", {uniform(c.shape()) * (2 * std::numbers::pi)});
}

Tensor uniformBetween(C c) {
  double from = c.number("from", 0);
  return uniform(newShape(c)) * (c.number("to", 1) - from) + from;
}

Tensor randomIntegers(C c) {
  // `integer` would clamp a bound that is too wide, and a constant is refused.
  Tensor low = c.tensor("low", 0);
  Tensor count = cast(c.number("high") - low.number, Kind::Integer);
  return minimum(cast(uniform(newShape(c)) * count, Kind::Integer), count - 1) + low;
}

Tensor bernoulli(C c) {
  return uniform(newShape(c)) < c.tensor("p", c.name() == "bernoulli_" ? Tensor(0.5) : c.x());
}

Tensor converted(C c, T x) {
  c.skip({"other"});
  return roundTo(cast(x, c.kind()), c.typeName());
}

} // namespace

Operators creationOperators() {
  return {
      {"zeros empty empty_like new_empty new_zeros zero zeros_like",
       [](C c) { return filled(c, 0); }},
      {"ones new_ones ones_like", [](C c) { return filled(c, 1); }},
      {"full full_like new_full", [](C c) { return filled(c, c.tensor("fill_value")); }},
      {"fill", [](C c) { return filled(c, c.y()); }},
      {"scalar_tensor", [](C c) { return c.x(); }},
      {"arange", arange},
      {"linspace", linspace},
      {"eye", [](C c) { return equal(iota(newShape(c), 0), iota(c.shape(), 1)); }},

      {"rand rand_like uniform", uniformBetween},
      {"randn normal randn_like",
       [](C c) { return normal(c) * detach(c.tensor("std", 1)) + detach(c.tensor("mean", 0)); }},
      {"randint randint_like", randomIntegers},
      {"exponential",
       [](C c) { return -log1p(-atLeast(uniform(newShape(c)), 0x1p-25)) / c.number("lambd", 1); }},
      {"bernoulli", bernoulli},

      {"to type_as", [](C c) { return converted(c, c.x()); }, Aliasing::IfUnchanged},
      {"copy", [](C c) { return expand(converted(c, c.y()), newShape(c)); }},
      {"clone lift_fresh_copy", [](C c) { return c.x(); }},
      {"alias", [](C c) { return c.x(); }, Aliasing::Always},
      {"detach", [](C c) { return detach(c.x()); }, Aliasing::Always},
  };
}

} // namespace zerocc::torch
