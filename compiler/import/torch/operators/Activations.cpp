// Activations and dropout. At a kink, each has the gradient that PyTorch gives it. A branch that is
// not taken is kept finite, since its gradient is multiplied by 0.

#include "compiler/import/torch/Operators.h"

#include <numbers>

namespace zerocc::torch {
namespace {

using std::numbers::inv_sqrtpi, std::numbers::sqrt2;

Tensor gelu(C c) {
  Tensor x = c.x();
  if (c.text("approximate", "none") == "none")
    return x * (onFloats("math.erf", {x * (sqrt2 / 2)}) * 0.5 + 0.5);
  // (1 + tanh(u)) / 2 is sigmoid(2u).
  constexpr double kTwiceSlope = 2 * sqrt2 * inv_sqrtpi;
  return x * sigmoid(x * (x * x * (0.044715 * kTwiceSlope) + kTwiceSlope));
}

Tensor elu(T x, double alpha, double scale, double inputScale) {
  return where(x > 0, x, expm1(atMost(x, 0) * inputScale) * alpha) * scale;
}

Tensor softplus(T x, double beta = 1, double threshold = 20) {
  Tensor scaled = x * beta;
  return where(scaled > threshold, x, log1p(exp(atMost(scaled, threshold))) / beta);
}

Tensor hardTanh(T x, T least, T most) {
  return where(x <= least, least, where(x >= most, most, x));
}
Tensor hardSigmoid(T x) { return hardTanh(x + 3, 0, 6) / 6; }
Tensor leaky(T x, T slope) { return where(x > 0, x, x * slope); }

Tensor prelu(C c) {
  Tensor slopes = c.y();
  return leaky(c.x(), slopes.elements() == 1 ? reshape(slopes, {}) : along(slopes, c.x(), 1));
}

Tensor glu(C c) {
  int64_t axis = c.axis(-1), half = c.x().size(axis) / 2;
  return slice(c.x(), axis, 0, half) * sigmoid(slice(c.x(), axis, half, half));
}

Tensor softShrink(T x, double bound) { return x - atMost(atLeast(x, -bound), bound); }

double dropoutRate(C c) { return c.number("p") * c.number("train"); }

Tensor dropChannels(C c) {
  Shape channels(c.x().rank(), 1);
  channels.at(0) = c.x().size(0);
  channels.at(1) = c.x().size(1);
  return dropoutRate(c) == 0 ? c.x() : c.x() * dropout(expand(1.0, channels), dropoutRate(c));
}

} // namespace

Operators activationOperators() {
  return {
      {"relu", [](C c) { return where(c.x() <= 0, 0, c.x()); }},
      {"relu6", [](C c) { return hardTanh(c.x(), 0, 6); }},
      {"leaky_relu", [](C c) { return leaky(c.x(), c.number("negative_slope", 0.01)); }},
      {"prelu", prelu},
      {"threshold", [](C c) { return where(c.x() <= c.y(), c.tensor("value"), c.x()); }},
      {"gelu", gelu},
      {"silu", [](C c) { return c.x() * sigmoid(c.x()); }},
      {"mish", [](C c) { return c.x() * tanh(softplus(c.x())); }},
      {"sigmoid special_expit", [](C c) { return sigmoid(c.x()); }},
      {"log_sigmoid", [](C c) { return logSigmoid(c.x()); }},
      {"tanh", [](C c) { return tanh(c.x()); }},
      {"elu",
       [](C c) {
         return elu(c.x(), c.number("alpha", 1), c.number("scale", 1), c.number("input_scale", 1));
       }},
      {"celu", [](C c) { return elu(c.x(), c.number("alpha", 1), 1, 1 / c.number("alpha", 1)); }},
      {"selu", [](C c) { return elu(c.x(), 1.6732632423543772, 1.0507009873554805, 1); }},
      {"softplus",
       [](C c) { return softplus(c.x(), c.number("beta", 1), c.number("threshold", 20)); }},
      {"hardtanh",
       [](C c) { return hardTanh(c.x(), c.tensor("min_val", -1), c.tensor("max_val", 1)); }},
      {"hardsigmoid", [](C c) { return hardSigmoid(c.x()); }},
      {"hardswish", [](C c) { return c.x() * hardSigmoid(c.x()); }},
      {"hardshrink", [](C c) { return where(abs(c.x()) <= c.number("lambd", 0.5), 0, c.x()); }},
      {"softshrink", [](C c) { return softShrink(c.x(), c.number("lambd", 0.5)); }},
      {"glu", glu},
      {"softmax", [](C c) { return softmax(c.x(), c.axis()); }},
      {"log_softmax", [](C c) { return logSoftmax(c.x(), c.axis()); }},
      {"dropout", [](C c) { return dropout(c.x(), dropoutRate(c)); }, Aliasing::IfUnchanged},
      {"feature_dropout", dropChannels, Aliasing::IfUnchanged},
  };
}

} // namespace zerocc::torch
