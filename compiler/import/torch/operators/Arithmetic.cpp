// Arithmetic, comparisons and logic, element by element.

#include "compiler/import/torch/Operators.h"

#include <numbers>

namespace zerocc::torch {
namespace {

using std::numbers::ln10, std::numbers::ln2;

auto unary(std::string_view op) {
  return [op](C c) { return onFloats(op, {c.x()}); };
}

/// Rounding has no gradient, and leaves integers alone.
Tensor rounded(std::string_view op, T x) {
  return x.kind == Kind::Float ? onFloats(op, {detach(x)}) : x;
}

Tensor truncatedQuotient(T x, T y) {
  if (std::max(x.kind, y.kind) != Kind::Float)
    return arithmetic("", "arith.divsi", x, y);
  return rounded("math.trunc", x / y);
}

Tensor divide(C c) {
  std::string mode = c.text("rounding_mode");
  if (mode.empty())
    return c.x() / c.y();
  return mode == "floor" ? floorDivide(c.x(), c.y()) : truncatedQuotient(c.x(), c.y());
}

Tensor sign(T x) { return (x > 0) - (x < 0); }
Tensor truth(T x) { return cast(x, Kind::Bool); }
Tensor scaledOther(C c) { return c.y() * c.tensor("alpha", 1); }

Tensor clamp(C c) {
  Tensor raised = c.has("min") ? atLeast(c.x(), c.tensor("min")) : c.x();
  return c.has("max") ? atMost(raised, c.tensor("max")) : raised;
}

Tensor logAddExp(T x, T y) {
  Tensor bothInfinite = equal(x, y) & equal(abs(x), kInfinity);
  return maximum(x, y) + log1p(exp(-abs(where(bothInfinite, 0, x - y))));
}

Tensor logit(C c) {
  Tensor p = c.has("eps") ? atMost(atLeast(c.x(), c.number("eps")), 1 - c.number("eps")) : c.x();
  return log(p / (1 - p));
}

Tensor inverseSinh(T x) {
  Tensor side = where(x < 0, -1.0, 1.0), size = x * side;
  return log1p(size + size * size / (sqrt(x * x + 1) + 1)) * side;
}

Tensor isClose(C c) {
  Tensor gap = abs(c.x() - c.y()),
         allowed = abs(c.y()) * c.number("rtol", 1e-5) + c.number("atol", 1e-8);
  return equal(c.x(), c.y()) | ((gap <= allowed) & (gap < kInfinity));
}

Tensor withoutNan(C c) {
  constexpr double kLargest = std::numeric_limits<float>::max();
  Tensor x = where(unequal(c.x(), c.x()), c.number("nan", 0), c.x());
  return where(equal(x, kInfinity), c.number("posinf", kLargest),
               where(equal(x, -kInfinity), c.number("neginf", -kLargest), x));
}

} // namespace

Operators arithmeticOperators() {
  return {
      {"add", [](C c) { return c.x() + scaledOther(c); }},
      {"sub subtract", [](C c) { return c.x() - scaledOther(c); }},
      {"rsub", [](C c) { return c.y() - c.x() * c.tensor("alpha", 1); }},
      {"mul multiply", [](C c) { return c.x() * c.y(); }},
      {"div divide true_divide", divide},
      {"floor_divide", [](C c) { return floorDivide(c.x(), c.y()); }},
      {"remainder", [](C c) { return remainder(c.x(), c.y()); }},
      {"fmod",
       [](C c) {
         return c.x() - c.y() * sign(c.x()) * sign(c.y()) * floorDivide(abs(c.x()), abs(c.y()));
       }},
      {"neg negative", [](C c) { return -c.x(); }},
      {"abs absolute", [](C c) { return abs(c.x()); }},
      {"sign sgn", [](C c) { return sign(c.x()); }},
      {"reciprocal", [](C c) { return 1 / c.x(); }},
      {"square", [](C c) { return c.x() * c.x(); }},
      {"pow", [](C c) { return pow(c.x(), c.y()); }},
      {"addcmul", [](C c) { return c.x() + c.y() * c.tensor("value", 1) * c.tensor("tensor2"); }},
      {"addcdiv", [](C c) { return c.x() + c.y() * c.tensor("value", 1) / c.tensor("tensor2"); }},
      {"lerp", [](C c) { return c.x() + (c.y() - c.x()) * c.tensor("weight"); }},
      {"maximum", [](C c) { return maximum(c.x(), c.y()); }},
      {"minimum", [](C c) { return minimum(c.x(), c.y()); }},
      {"clamp clamp_max clamp_min clip", clamp},
      {"floor", [](C c) { return rounded("math.floor", c.x()); }},
      {"ceil", [](C c) { return rounded("math.ceil", c.x()); }},
      {"round", [](C c) { return rounded("math.roundeven", c.x()); }},
      {"trunc", [](C c) { return rounded("math.trunc", c.x()); }},

      {"sqrt", unary("math.sqrt")},
      {"rsqrt", unary("math.rsqrt")},
      {"exp", unary("math.exp")},
      {"exp2", [](C c) { return pow(2.0, c.x()); }},
      {"expm1", unary("math.expm1")},
      {"log", unary("math.log")},
      {"log1p", unary("math.log1p")},
      {"log2", [](C c) { return log(c.x()) / ln2; }},
      {"log10", [](C c) { return log(c.x()) / ln10; }},
      {"logaddexp", [](C c) { return logAddExp(c.x(), c.y()); }},
      {"logit", logit},
      {"xlogy", [](C c) { return xlogy(c.x(), c.y()); }},
      {"erf", unary("math.erf")},
      {"sin", unary("math.sin")},
      {"cos", unary("math.cos")},
      {"tan", [](C c) { return onFloats("math.sin", {c.x()}) / onFloats("math.cos", {c.x()}); }},
      {"asin", unary("math.asin")},
      {"acos", unary("math.acos")},
      {"atan", unary("math.atan")},
      {"atan2", [](C c) { return onFloats("math.atan2", {c.x(), c.y()}); }},
      {"sinh", [](C c) { return (expm1(c.x()) - expm1(-c.x())) / 2; }},
      {"cosh", [](C c) { return (exp(c.x()) + exp(-c.x())) / 2; }},
      {"asinh", [](C c) { return inverseSinh(c.x()); }},
      {"acosh", [](C c) { return log(c.x() + sqrt(c.x() - 1) * sqrt(c.x() + 1)); }},
      {"atanh", [](C c) { return (log1p(c.x()) - log1p(-c.x())) / 2; }},

      {"eq", [](C c) { return equal(c.x(), c.y()); }},
      {"ne not_equal", [](C c) { return unequal(c.x(), c.y()); }},
      {"lt less", [](C c) { return c.x() < c.y(); }},
      {"le less_equal", [](C c) { return c.x() <= c.y(); }},
      {"gt greater", [](C c) { return c.x() > c.y(); }},
      {"ge greater_equal", [](C c) { return c.x() >= c.y(); }},
      {"isnan", [](C c) { return unequal(c.x(), c.x()); }},
      {"isinf", [](C c) { return equal(abs(c.x()), kInfinity); }},
      {"isfinite", [](C c) { return abs(c.x()) < kInfinity; }},
      {"isclose", isClose},
      {"nan_to_num", withoutNan},
      {"where", [](C c) { return where(c.x(), c.y(), c.tensor("other")); }},
      {"masked_fill", [](C c) { return where(c.y(), cast(c.tensor("value"), c.kind()), c.x()); }},

      {"__and__ bitwise_and", [](C c) { return c.x() & c.y(); }},
      {"__or__ bitwise_or", [](C c) { return c.x() | c.y(); }},
      {"__xor__ bitwise_xor", [](C c) { return c.x() ^ c.y(); }},
      {"bitwise_not", [](C c) { return ~c.x(); }},
      {"logical_and", [](C c) { return truth(c.x()) & truth(c.y()); }},
      {"logical_or", [](C c) { return truth(c.x()) | truth(c.y()); }},
      {"logical_xor", [](C c) { return truth(c.x()) ^ truth(c.y()); }},
      {"logical_not", [](C c) { return ~truth(c.x()); }},
  };
}

} // namespace zerocc::torch
