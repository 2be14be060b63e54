// Convolution, pooling and resampling. Windows are gathered with the channels last, so that a
// convolution is one matmul and the next layer finds its input in that layout.

#include "compiler/import/torch/Operators.h"

namespace zerocc::torch {
namespace {

/// How windows lie along one axis.
struct Span {
  int64_t length, count, size, stride, padding, dilation;
};

class Windows {
public:
  /// `inner` is the shape that windows are cut from, and `outer` has one place for each. The last
  /// `sizes.size()` axes of both are spatial, and the one before holds the channels.
  Windows(C c, const Shape &inner, const Shape &outer, const Shape &sizes,
          const Shape &usualStride) {
    size_t rank = sizes.size();
    require(inner.size() > rank && outer.size() == inner.size() && inner.size() <= rank + 2);
    images = inner.size() == rank + 2 ? inner[0] : 1;
    Shape strides = c.integers("stride", rank, usualStride);
    Shape dilations = c.integers("dilation", rank, {1}), paddings(rank);
    if (!c.isText("padding"))
      paddings = c.integers("padding", rank, {0});
    for (size_t axis = 0; axis < rank; ++axis) {
      require(sizes[axis] > 0 && sizes[axis] <= INT32_MAX && strides[axis] > 0 &&
              dilations[axis] > 0);
      if (c.isText("padding") && c.text("padding") == "same")
        paddings[axis] = dilations[axis] * (sizes[axis] - 1) / 2;
      size_t at = inner.size() - rank + axis;
      spans.push_back(
          {inner[at], outer[at], sizes[axis], strides[axis], paddings[axis], dilations[axis]});
    }
  }

  /// Places x channels.
  Tensor rowsOf(T x) const { return asMatrix(moveAxes(x, {-1 - std::ssize(spans)}, {-1})); }

  Tensor fromRows(T rows, const Shape &shape) const {
    int64_t channels = std::ssize(shape) - std::ssize(spans) - 1;
    return moveAxes(reshape(rows, moveAxes(expand(0, shape), {channels}, {-1}).shape), {-1},
                    {channels});
  }

  /// Windows x their elements: the row of each, or -1 in the padding.
  Tensor indices() const {
    return enumerate(
        &Span::count, [](const Span &span) { return span.size; },
        [](const Span &span, T window, T element) {
          Tensor place = window * span.stride + element * span.dilation - span.padding;
          return Step{span.length, place, 1, 0, (place >= 0) & (place < span.length)};
        });
  }

  /// For each row, the places of `indices` that hold it.
  Tensor readers() const { return enumerate(&Span::length, mostReaders, findReader); }

  /// Windows x their elements x channels.
  Tensor gather(T x) const { return gatherWindows(rowsOf(x), indices(), readers(), images); }

  /// The opposite: adds each element of each window to its row.
  Tensor overlap(T elements) const {
    Tensor rows = indices(), terms = readers();
    // All terms of a sum have the same gradient, so each element may take that of the first.
    Tensor places = reshape(rows, {rows.elements(), 1}) * terms.size(1);
    return sumAlong(gatherWindows(asMatrix(elements), terms, places, images), 1);
  }

  /// What an average divides each window by, as a column.
  Tensor areas(bool withPadding) const {
    Tensor area = expand(1, {images});
    for (const Span &span : spans) {
      Tensor start = iota({span.count}, 0) * span.stride - span.padding;
      int64_t margin = withPadding ? span.padding : 0;
      Tensor covered = minimum(start + span.size, span.length + margin) - maximum(start, -margin);
      area = reshape(area, {area.elements(), 1}) * covered;
    }
    return reshape(area, {area.elements(), 1, 1});
  }

private:
  /// One axis's two digits of a place, each with its base.
  struct Step {
    int64_t majorBase;
    Tensor major;
    int64_t minorBase;
    Tensor minor, isValid;
  };

  /// A row can be each element of a window once, and in each window that reaches it once.
  static int64_t mostReaders(const Span &span) {
    return std::min(span.size, (span.size - 1) * span.dilation / span.stride + 1);
  }

  static Step findReader(const Span &span, T place, T candidate) {
    Tensor padded = place + span.padding, window = 0, element = candidate;
    if (mostReaders(span) == span.size) {
      window = floorDivide(padded - element * span.dilation, span.stride);
    } else {
      window = floorDivide(padded, span.stride) - candidate;
      element = floorDivide(padded - window * span.stride, span.dilation);
    }
    Tensor fits = equal(window * span.stride + element * span.dilation, padded);
    return {span.count, window, span.size, element,
            fits & (window >= 0) & (window < span.count) & (element < span.size)};
  }

  /// A matrix with a row for each image and `rows` of each span, and a column for each `columns`.
  Tensor enumerate(int64_t Span::*rows, int64_t (*columns)(const Span &),
                   Step (*step)(const Span &, T, T)) const {
    int64_t rank = std::ssize(spans);
    Shape shape(2 * rank + 1, images);
    for (int64_t axis = 0; axis < rank; ++axis) {
      shape[1 + axis] = spans[axis].*rows;
      shape[1 + rank + axis] = columns(spans[axis]);
    }
    Tensor major = iota(shape, 0), minor = 0, isValid = true;
    int64_t minorBase = 1;
    for (int64_t axis = 0; axis < rank; ++axis) {
      Step digits = step(spans[axis], iota(shape, 1 + axis), iota(shape, 1 + rank + axis));
      major = major * digits.majorBase + digits.major;
      minor = minor * digits.minorBase + digits.minor;
      minorBase = elementsOf({minorBase, digits.minorBase});
      isValid = isValid & digits.isValid;
    }
    int64_t width = elementsOf({shape.begin() + 1 + rank, shape.end()});
    return reshape(where(isValid, major * minorBase + minor, -1),
                   {major.elements() / width, width});
  }

  int64_t images;
  std::vector<Span> spans;
};

/// The digit in a name such as `max_pool2d`.
size_t spatialRank(C c) { return c.name()[c.name().find_first_of("123")] - '0'; }

Shape kernelOf(T weight) {
  require(weight.rank() > 2);
  return {weight.shape.begin() + 2, weight.shape.end()};
}

int64_t groupsOf(C c) {
  require(c.integer("groups", 1) > 0);
  return c.integer("groups", 1);
}

Tensor convolution(C c) {
  Tensor weight = c.y();
  Windows windows(c, c.x().shape, c.shape(), kernelOf(weight), {1});
  Tensor patches = windows.gather(c.x()), rows = 0;
  int64_t groups = groupsOf(c), count = patches.size(0), area = patches.size(1);
  int64_t inputs = weight.size(1), outputs = weight.size(0) / groups;
  Tensor filters = reshape(moveAxes(weight, {1}, {-1}), {weight.size(0), area * inputs});
  if (groups == 1) {
    rows = matmul(reshape(patches, {count, area * inputs}), swapAxes(filters, 0, 1));
  } else if (inputs == 1 && outputs == 1) {
    rows = sumAlong(patches * swapAxes(filters, 0, 1), 1);
  } else {
    Tensor grouped = moveAxes(reshape(patches, {count, area, groups, inputs}), {2}, {0});
    rows = swapAxes(matmul(reshape(grouped, {groups, count, area * inputs}),
                           swapAxes(reshape(filters, {groups, outputs, area * inputs}), 1, 2)),
                    0, 1);
  }
  return windows.fromRows(reshape(rows, {count, weight.size(0)}) + c.tensor("bias", 0), c.shape());
}

Tensor transposedConvolution(C c) {
  c.skip({"output_padding"});
  Tensor weight = c.y();
  Windows windows(c, c.shape(), c.x().shape, kernelOf(weight), {1});
  Tensor rows = windows.rowsOf(c.x());
  int64_t groups = groupsOf(c), count = rows.size(0), area = elementsOf(kernelOf(weight));
  int64_t inputs = weight.size(0) / groups, outputs = weight.size(1);
  Tensor filters = reshape(moveAxes(weight, {1}, {-1}), {groups, inputs, area * outputs});
  Tensor spread = matmul(swapAxes(reshape(rows, {count, groups, inputs}), 0, 1), filters);
  spread = moveAxes(reshape(spread, {groups, count, area, outputs}), {0}, {2});
  Tensor sums = windows.overlap(reshape(spread, {count, area, groups * outputs}));
  return windows.fromRows(asMatrix(sums) + c.tensor("bias", 0), c.shape());
}

Windows poolingWindows(C c) {
  c.skip({"ceil_mode"});
  Shape sizes = c.integers("kernel_size", spatialRank(c), {});
  return {c, c.x().shape, c.shape(), sizes, sizes};
}

Tensor maxPool(C c) {
  Windows windows = poolingWindows(c);
  Tensor places = windows.indices();
  Tensor isPadding = reshape(places, {places.size(0), places.size(1), 1}) < 0;
  return windows.fromRows(firstMax(where(isPadding, -kInfinity, windows.gather(c.x())), 1)[0],
                          c.shape());
}

Tensor averagePool(C c) {
  Windows windows = poolingWindows(c);
  Tensor areas = c.tensor("divisor_override", windows.areas(c.flag("count_include_pad", true)));
  return windows.fromRows(sumAlong(windows.gather(c.x()), 1) / areas, c.shape());
}

Tensor imageToColumns(C c) {
  Tensor x = c.x();
  Shape sizes = c.integers("kernel_size", 2, {}), counts = x.shape;
  require(x.rank() > 2);
  for (size_t axis : {0, 1}) {
    int64_t &length = counts.end()[static_cast<int>(axis) - 2];
    length += 2 * c.integers("padding", 2, {})[axis] -
              c.integers("dilation", 2, {})[axis] * (sizes[axis] - 1);
    length = (length - 1) / std::max<int64_t>(c.integers("stride", 2, {})[axis], 1) + 1;
  }
  Tensor patches = Windows(c, x.shape, counts, sizes, {1}).gather(x);
  Shape shape{x.rank() == 4 ? x.size(0) : 1, c.shape().at(x.rank() - 2), patches.size(1),
              x.size(-3)};
  return reshape(swapAxes(reshape(patches, shape), 1, 3), c.shape());
}

/// Applies `resize` to each spatial axis, from the last, with the length that it is to have.
Tensor resizeAxes(C c, const std::function<Tensor(T, int64_t axis, int64_t length)> &resize) {
  c.skip({"output_size"});
  Tensor x = c.x();
  for (size_t done = 0; done < spatialRank(c); ++done) {
    int64_t axis = x.axis(-1 - static_cast<int64_t>(done));
    x = resize(x, axis, c.shape().at(axis));
  }
  return x;
}

/// `pool` gets the windows along `axis`, their elements along the next, and which of those are
/// real.
Tensor adaptivePool(C c, Tensor (*pool)(T windows, int64_t axis, T isReal)) {
  return resizeAxes(c, [&](T x, int64_t axis, int64_t count) {
    int64_t length = x.size(axis);
    Shape shape = replaced(x.shape, axis, {count});
    if (length % count == 0)
      return reshape(
          pool(reshape(x, replaced(x.shape, axis, {count, length / count})), axis + 1, true),
          shape);
    Shape windows{count, length / count + 2};
    Tensor places = floorDivide(iota(windows, 0) * length, count) + iota(windows, 1);
    Tensor isReal = places * count < (iota(windows, 0) + 1) * length;
    windows.resize(x.rank() - axis + 1, 1);
    return reshape(pool(take(x, axis, places), axis + 1, reshape(isReal, windows)), shape);
  });
}

Tensor meanOfWindows(T windows, int64_t axis, T isReal) {
  if (isReal.isConstant())
    return mean(windows, {axis});
  return sumAlong(where(isReal, windows, 0), axis) / sumAlong(isReal, 1);
}

Tensor maxOfWindows(T windows, int64_t axis, T isReal) {
  return firstMax(where(isReal, windows, -kInfinity), axis)[0];
}

/// How far apart in the input two places of the output are.
double spacing(C c, T x, int64_t axis, int64_t length) {
  std::vector<double> factors = c.numbers("scale_factors");
  if (!factors.empty())
    return 1 / factors.at(axis - 2);
  return static_cast<double>(x.size(axis)) / static_cast<double>(length);
}

Tensor upsampleNearest(C c) {
  return resizeAxes(c, [&](T x, int64_t axis, int64_t length) {
    double step = spacing(c, x, axis, length);
    int64_t repeats = length / std::max<int64_t>(x.size(axis), 1);
    if (repeats * x.size(axis) == length &&
        (repeats <= 2 || step * static_cast<double>(repeats) == 1))
      return repeatEach(x, axis, repeats);
    return take(x, axis, minimum(cast(iota({length}, 0) * step, Kind::Integer), x.size(axis) - 1));
  });
}

/// Where in the input each place of the output lies.
Tensor sourcePlaces(C c, T x, int64_t axis, int64_t length) {
  double step = spacing(c, x, axis, length);
  if (c.flag("align_corners"))
    return iota({length}, 0) * (x.size(axis) - 1) / std::max<int64_t>(length - 1, 1);
  return (iota({length}, 0) + 0.5) * step - 0.5;
}

Tensor upsampleLinear(C c) {
  return resizeAxes(c, [&](T x, int64_t axis, int64_t length) {
    int64_t last = x.size(axis) - 1;
    Tensor place = atLeast(sourcePlaces(c, x, axis, length), 0);
    if (length == x.size(axis))
      return x;
    Tensor low = minimum(cast(place, Kind::Integer), last), share = along(place - low, x, axis);
    return take(x, axis, low) * (1 - share) + take(x, axis, minimum(low + 1, last)) * share;
  });
}

/// By Keys's kernel, with the slope that PyTorch gives it.
Tensor upsampleCubic(C c) {
  constexpr double kSlope = -0.75;
  return resizeAxes(c, [&](T x, int64_t axis, int64_t length) {
    Tensor place = sourcePlaces(c, x, axis, length), sum = 0;
    for (int offset : {-1, 0, 1, 2}) {
      Tensor source = onFloats("math.floor", {place}) + offset, d = abs(place - source);
      Tensor weight = offset == 0 || offset == 1 ? (d * (kSlope + 2) - (kSlope + 3)) * d * d + 1
                                                 : (((d - 5) * d + 8) * d - 4) * kSlope;
      Tensor inside = minimum(maximum(cast(source, Kind::Integer), 0), x.size(axis) - 1);
      sum = take(x, axis, inside) * along(weight, x, axis) + sum;
    }
    return sum;
  });
}

} // namespace

Operators windowOperators() {
  return {
      {"conv1d conv2d conv3d", convolution},
      {"conv_transpose1d conv_transpose2d conv_transpose3d", transposedConvolution},
      {"im2col", imageToColumns},
      {"max_pool1d max_pool2d max_pool3d", maxPool},
      {"avg_pool1d avg_pool2d avg_pool3d", averagePool},
      {"adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d",
       [](C c) { return adaptivePool(c, meanOfWindows); }},
      {"adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d",
       [](C c) { return adaptivePool(c, maxOfWindows); }},
      {"upsample_nearest1d upsample_nearest2d upsample_nearest3d", upsampleNearest},
      {"upsample_linear1d upsample_bilinear2d upsample_trilinear3d", upsampleLinear},
      {"upsample_bicubic2d", upsampleCubic},
  };
}

} // namespace zerocc::torch
