// Composite tensor functions, such as pow, softmax and matmul, built from the primitives.

#include "compiler/import/torch/Functions.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace zerocc::torch {
namespace {

bool isNeutral(T y, double number, T x) {
  return y.isConstant() && y.number == number && y.rank() == 0 && y.kind <= x.kind;
}

Shape withoutLast(Shape shape, size_t axes) {
  shape.resize(shape.size() - axes);
  return shape;
}

Tensor wholePower(T base, int64_t exponent) {
  if (exponent == 1)
    return base;
  Tensor half = wholePower(base, exponent / 2);
  return exponent % 2 == 0 ? half * half : half * half * base;
}

} // namespace

Tensor operator+(T x, T y) {
  return isNeutral(y, 0, x) ? x : arithmetic("arith.addf", "arith.addi", x, y);
}
Tensor operator-(T x, T y) {
  return isNeutral(y, 0, x) ? x : arithmetic("arith.subf", "arith.subi", x, y);
}
Tensor operator*(T x, T y) {
  return isNeutral(y, 1, x) ? x : arithmetic("arith.mulf", "arith.muli", x, y);
}
Tensor operator-(T x) { return x.kind == Kind::Float ? onFloats("arith.negf", {x}) : 0 - x; }

Tensor abs(T x) { return x.kind == Kind::Float ? onFloats("math.absf", {x}) : maximum(x, -x); }

Tensor pow(T base, T exponent) {
  constexpr double kMostFactors = 32;
  double power = exponent.number;
  if (exponent.isConstant() && exponent.rank() == 0 && power != 0) {
    if (std::abs(power) == 0.5)
      return power > 0 ? sqrt(base) : rsqrt(base);
    if (power == std::round(power) && std::abs(power) <= kMostFactors) {
      Tensor factor = cast(base, std::max(base.kind, exponent.kind));
      return wholePower(power > 0 ? factor : 1 / factor, std::lround(std::abs(power)));
    }
  }
  Tensor result = onFloats("math.powf", {base, exponent});
  bool isWhole = std::max(base.kind, exponent.kind) != Kind::Float;
  return isWhole ? onFloats("math.roundeven", {result}) : result;
}

Tensor floorDivide(T x, T y) {
  if (std::max(x.kind, y.kind) != Kind::Float)
    return arithmetic("", "arith.floordivsi", x, y);
  // x / y may round up to a whole number that the exact quotient is short of.
  Tensor dividend = detach(x), divisor = detach(y);
  Tensor rest = onFloats("arith.remf", {dividend, divisor});
  Tensor truncated = onFloats("math.roundeven", {(dividend - rest) / divisor});
  return truncated - (unequal(rest, 0) & unequal(rest < 0, divisor < 0));
}

Shape range(int64_t first, int64_t end) {
  Shape numbers(std::max<int64_t>(end - first, 0));
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

Shape replaced(Shape shape, int64_t axis, const Shape &sizes) {
  require(axis >= 0 && axis < std::ssize(shape));
  shape.insert(shape.erase(shape.begin() + axis), sizes.begin(), sizes.end());
  return shape;
}

Shape joined(Shape shape, const Shape &more) {
  shape.insert(shape.end(), more.begin(), more.end());
  return shape;
}

Tensor swapAxes(T x, int64_t first, int64_t second) {
  if (x.axis(first) == x.axis(second))
    return x;
  Shape order = range(0, x.rank());
  std::swap(order[x.axis(first)], order[x.axis(second)]);
  return permute(x, order);
}

Tensor moveAxes(T x, const Shape &from, const Shape &to) {
  require(from.size() == to.size());
  if (x.rank() == 0)
    return x;
  Shape order(x.rank(), -1), rest = range(0, x.rank());
  for (size_t index = 0; index < from.size(); ++index) {
    order[x.axis(to[index])] = x.axis(from[index]);
    require(std::erase(rest, x.axis(from[index])) == 1);
  }
  size_t next = 0;
  for (int64_t &axis : order)
    axis = axis < 0 ? rest.at(next++) : axis;
  return permute(x, order);
}

Tensor asMatrix(T x) {
  require(x.size(-1) > 0);
  return reshape(x, {x.elements() / x.size(-1), x.size(-1)});
}

Tensor along(T vector, T x, int64_t axis) {
  Shape shape(std::max<int64_t>(x.rank() - x.axis(axis), 1), 1);
  shape[0] = vector.elements();
  return reshape(vector, shape);
}

Tensor repeatEach(T x, int64_t axis, int64_t repeats) {
  int64_t at = x.axis(axis), size = x.size(at);
  Tensor repeated =
      expand(reshape(x, replaced(x.shape, at, {size, 1})), replaced(x.shape, at, {size, repeats}));
  return reshape(repeated, replaced(x.shape, at, {size * repeats}));
}

Tensor take(T x, int64_t axis, T indices) {
  Tensor source = moveAxes(x, {axis}, {0});
  require(x.size(axis) > 0);
  Tensor rows = gatherRows(reshape(source, {x.size(axis), x.elements() / x.size(axis)}), indices);
  int64_t at = x.axis(axis);
  return moveAxes(reshape(rows, replaced(source.shape, 0, indices.shape)), range(0, indices.rank()),
                  range(at, at + indices.rank()));
}

Tensor sum(T x, Shape axes) {
  for (int64_t &axis : axes)
    axis = x.axis(axis);
  // Rows first, which are contiguous and independent.
  std::ranges::sort(axes, std::greater());
  Tensor result = cast(x, Kind::Float);
  for (int64_t axis : axes)
    result =
        x.elements() == 0 ? expand(0.0, replaced(result.shape, axis, {1})) : sumAlong(result, axis);
  return result;
}

Tensor mean(T x, const Shape &axes) {
  Tensor sums = sum(x, axes);
  return sums / (x.elements() / std::max<int64_t>(sums.elements(), 1));
}

Tensor amax(T x, const Shape &axes) {
  if (axes.size() == 1)
    return maxAlong(x, axes[0]);
  // As one axis, so that all equal maxima get equal shares.
  Shape kept = x.shape;
  for (int64_t axis : axes)
    kept.at(x.axis(axis)) = 1;
  Tensor last = moveAxes(x, axes, range(x.rank() - std::ssize(axes), x.rank()));
  require(x.elements() > 0);
  return reshape(maxAlong(reshape(last, {elementsOf(kept), x.elements() / elementsOf(kept)}), 1),
                 kept);
}

Tensor logSumExp(T x, const Shape &axes) {
  Tensor largest = amax(detach(x), axes);
  Tensor shift = where(abs(largest) < kInfinity, largest, 0);
  return log(sum(exp(x - shift), axes)) + shift;
}

Tensor vectorNorm(T x, double order, const Shape &axes) {
  if (std::isinf(order))
    return order > 0 ? amax(abs(x), axes) : -amax(-abs(x), axes);
  if (order == 0 || order == 1)
    return sum(order == 0 ? unequal(x, 0) : abs(x), axes);
  Tensor powers = sum(order == 2 ? x * x : pow(abs(x), order), axes), isZero = equal(powers, 0);
  return where(isZero, 0, pow(where(isZero, 1, powers), 1 / order));
}

Tensors firstMax(T x, int64_t axis) {
  Tensor values = cast(detach(x), Kind::Float), places = iota(x.shape, axis);
  Tensor wins = equal(values, maxAlong(values, axis)) | unequal(values, values);
  Tensor index = cast(-maxAlong(where(wins, -places, -x.size(axis)), axis), Kind::Integer);
  return {sumAlong(where(equal(places, index), x, 0), axis), index};
}

Tensor softmax(T x, int64_t axis) {
  return swapAxes(softmaxOfRows(swapAxes(x, axis, -1)), axis, -1);
}

Tensor logSoftmax(T x, int64_t axis) {
  Tensor shifted = x - maxAlong(detach(x), axis);
  return shifted - log(sumAlong(exp(shifted), axis));
}

Tensor matmul(T x, T y) {
  require(x.rank() > 0 && y.rank() > 0);
  if (y.rank() == 1) {
    require(x.size(-1) == y.size(0));
    return reshape(sumAlong(x * y, -1), withoutLast(x.shape, 1));
  }
  if (x.rank() == 1) {
    Tensor row = matmul(reshape(x, {1, x.size(0)}), y);
    return reshape(row, replaced(row.shape, row.rank() - 2, {}));
  }
  require(x.size(-1) == y.size(-2));
  // An outer product stays in float32. Rotary angles are one.
  if (x.size(-1) == 1)
    return x * y;
  if (y.rank() == 2)
    return reshape(product(asMatrix(x), y), replaced(x.shape, x.rank() - 1, {y.size(1)}));
  Shape batch = commonShape(withoutLast(x.shape, 2), withoutLast(y.shape, 2));
  return product(expand(x, joined(batch, {x.size(-2), x.size(-1)})),
                 expand(y, joined(batch, {y.size(-2), y.size(-1)})));
}

} // namespace zerocc::torch
