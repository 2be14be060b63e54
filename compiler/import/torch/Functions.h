// What several operators share, written in the primitives of Tensor.h.

#ifndef ZEROCC_COMPILER_IMPORT_TORCH_FUNCTIONS_H
#define ZEROCC_COMPILER_IMPORT_TORCH_FUNCTIONS_H

#include "compiler/import/torch/Tensor.h"

#include <limits>

namespace zerocc::torch {

using T = const Tensor &;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// All but division return `x` itself for a neutral `y`, so a default argument costs nothing.
Tensor operator+(T x, T y);
Tensor operator-(T x, T y);
Tensor operator*(T x, T y);
inline Tensor operator/(T x, T y) { return onFloats("arith.divf", {x, y}); }
Tensor operator-(T x);

inline Tensor equal(T x, T y) { return compare(Comparison::Equal, x, y); }
inline Tensor unequal(T x, T y) { return compare(Comparison::Unequal, x, y); }
inline Tensor operator<(T x, T y) { return compare(Comparison::Less, x, y); }
inline Tensor operator<=(T x, T y) { return compare(Comparison::AtMost, x, y); }
inline Tensor operator>(T x, T y) { return y < x; }
inline Tensor operator>=(T x, T y) { return y <= x; }

inline Tensor operator&(T x, T y) { return bitwise("arith.andi", x, y); }
inline Tensor operator|(T x, T y) { return bitwise("arith.ori", x, y); }
inline Tensor operator^(T x, T y) { return bitwise("arith.xori", x, y); }
inline Tensor operator~(T x) { return x ^ (x.kind == Kind::Bool ? Tensor(true) : Tensor(-1)); }

inline Tensor exp(T x) { return onFloats("math.exp", {x}); }
inline Tensor expm1(T x) { return onFloats("math.expm1", {x}); }
inline Tensor log(T x) { return onFloats("math.log", {x}); }
inline Tensor log1p(T x) { return onFloats("math.log1p", {x}); }
inline Tensor sqrt(T x) { return onFloats("math.sqrt", {x}); }
inline Tensor rsqrt(T x) { return onFloats("math.rsqrt", {x}); }
inline Tensor tanh(T x) { return onFloats("math.tanh", {x}); }
inline Tensor sigmoid(T x) { return onFloats("graph.sigmoid", {x}); }
inline Tensor maximum(T x, T y) { return arithmetic("arith.maximumf", "arith.maxsi", x, y); }
inline Tensor minimum(T x, T y) { return arithmetic("arith.minimumf", "arith.minsi", x, y); }
Tensor abs(T x);
Tensor pow(T base, T exponent);
Tensor floorDivide(T x, T y);
/// With the sign of `y`.
inline Tensor remainder(T x, T y) { return x - y * floorDivide(x, y); }
/// Unlike `maximum` and `minimum`, these give `x` the whole gradient at the bound.
inline Tensor atLeast(T x, T bound) { return where(x < bound, bound, x); }
inline Tensor atMost(T x, T bound) { return where(x > bound, bound, x); }
inline Tensor logSigmoid(T x) { return minimum(x, 0) - log1p(exp(-abs(x))); }
/// x log y, and 0 where x is.
inline Tensor xlogy(T x, T y) { return x * log(where(equal(x, 0) & equal(y, 0), 1, y)); }

/// The numbers from `first` up to `end`.
Shape range(int64_t first, int64_t end);
/// `shape` with `sizes` in place of one axis.
Shape replaced(Shape shape, int64_t axis, const Shape &sizes);
Shape joined(Shape shape, const Shape &more);
Tensor swapAxes(T x, int64_t first, int64_t second);
Tensor moveAxes(T x, const Shape &from, const Shape &to);
/// One row for each index of the leading axes.
Tensor asMatrix(T x);
/// A vector, shaped to broadcast along an axis of `x`.
Tensor along(T vector, T x, int64_t axis);
/// Repeats each element along an axis, in a row.
Tensor repeatEach(T x, int64_t axis, int64_t repeats);
/// Replaces an axis by the axes of `indices`, which must not be negative.
Tensor take(T x, int64_t axis, T indices);

/// These keep the axes.
Tensor sum(T x, Shape axes);
Tensor mean(T x, const Shape &axes);
Tensor amax(T x, const Shape &axes);
Tensor logSumExp(T x, const Shape &axes);
/// Its gradient is 0 where it is 0.
Tensor vectorNorm(T x, double order, const Shape &axes);
/// The first maximum along an axis, which takes the whole gradient, and its index.
Tensors firstMax(T x, int64_t axis);

/// These drop them all.
inline Tensor total(T x) { return reshape(sum(x, range(0, x.rank())), {}); }
inline Tensor average(T x) { return total(x) / x.elements(); }

Tensor softmax(T x, int64_t axis);
Tensor logSoftmax(T x, int64_t axis);
/// As torch.matmul.
Tensor matmul(T x, T y);
/// Multiplies from left to right.
Tensor einsum(std::string_view equation, const Tensors &operands);

} // namespace zerocc::torch

#endif // ZEROCC_COMPILER_IMPORT_TORCH_FUNCTIONS_H
