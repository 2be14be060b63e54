// Views, slices, concatenation and padding.

#include "compiler/import/torch/Operators.h"

namespace zerocc::torch {
namespace {

constexpr Aliasing kView = Aliasing::Always;

Tensor reshaped(C c) {
  c.skip({"size", "shape", "sizes", "other", "dim", "start_dim", "end_dim"});
  return reshape(c.x(), c.shape());
}

Tensor expanded(C c) {
  c.skip({"size", "other"});
  return expand(c.x(), c.shape());
}

Tensors broadcastTogether(C c) {
  Tensors all = c.tensors("tensors");
  for (Tensor &tensor : all)
    tensor = expand(tensor, c.shape());
  return all;
}

Tensors meshGrid(C c) {
  Tensors all = c.tensors("tensors");
  bool swapsFirstTwo = c.text("indexing") == "xy" && all.size() > 1;
  for (int64_t index = 0; Tensor &tensor : all) {
    Tensor grid = expand(0, c.shape());
    tensor = expand(along(tensor, grid, swapsFirstTwo && index < 2 ? 1 - index : index), c.shape());
    ++index;
  }
  return all;
}

Tensor reverseAxes(T x) {
  Shape order = range(0, x.rank());
  std::ranges::reverse(order);
  return permute(x, order);
}

int64_t fromStart(int64_t index, int64_t length) { return index < 0 ? index + length : index; }

/// `count` elements, `step` apart. It is made of slices, so that it can be written to.
Tensor strided(T x, int64_t axis, int64_t start, int64_t count, int64_t step) {
  require(step > 0 && count > 0);
  if (step == 1 || count == 1)
    return slice(x, axis, start, count);
  Tensor part = slice(x, axis, start, std::min(count * step, x.size(axis) - start));
  Tensor filler =
      expand(cast(0, x.kind), replaced(x.shape, axis, {count * step - part.size(axis)}));
  Tensor steps = reshape(concat({part, filler}, axis), replaced(x.shape, axis, {count, step}));
  return slice(steps, axis + 1, 0, 1);
}

Tensor sliced(C c) {
  c.skip({"end", "length"});
  int64_t axis = c.axis(0), start = fromStart(c.integer("start", 0), c.x().size(axis));
  return strided(c.x(), axis, std::max<int64_t>(start, 0), c.shape().at(axis),
                 c.integer("step", 1));
}

Tensor selected(C c) {
  return slice(c.x(), c.axis(), fromStart(c.integer("index"), c.x().size(c.axis())), 1);
}

/// Consecutive pieces that make up the whole. Those of `unbind` lack the axis.
Tensors pieces(C c) {
  c.skip({"chunks", "indices", "sections", "split_size", "split_sizes"});
  Tensors parts;
  int64_t axis = c.axis(0), start = 0;
  while (parts.size() < c.resultCount()) {
    int64_t length = c.name() == "unbind" ? 1 : c.shape(parts.size()).at(axis);
    parts.push_back(slice(c.x(), axis, std::exchange(start, start + length), length));
  }
  if (start != c.x().size(axis))
    fail("its pieces overlap; take them as slices");
  return parts;
}

Tensor stack(C c) {
  Tensors parts = c.tensors("tensors");
  int64_t axis = fromStart(c.integer("dim", 0), std::ssize(c.shape()));
  for (Tensor &part : parts)
    part = reshape(part, replaced(c.shape(), axis, {1}));
  return concat(parts, axis);
}

/// A part with too few axes gets more in front.
Tensor concatPadded(C c, int64_t axis) {
  Tensors parts = c.tensors("tensors");
  for (Tensor &part : parts)
    part = reshape(part, joined(Shape(std::max<int64_t>(std::ssize(c.shape()) - part.rank(), 0), 1),
                                part.shape));
  return concat(parts, axis);
}

Tensor tile(C c) {
  c.skip({"repeats", "dims"});
  Shape once, repeated;
  int64_t axis = c.x().rank() - std::ssize(c.shape());
  for (int64_t size : c.shape()) {
    int64_t own = axis < 0 ? 1 : std::max<int64_t>(c.x().size(axis), 1);
    once.insert(once.end(), {1, own});
    repeated.insert(repeated.end(), {size / own, own});
    ++axis;
  }
  return reshape(expand(reshape(c.x(), once), repeated), c.shape());
}

Tensor repeatInterleave(C c) {
  c.skip({"output_size"});
  Tensor x = c.has("dim") ? c.x() : reshape(c.x(), {c.x().elements()});
  return repeatEach(x, c.integer("dim", 0), c.integer("repeats"));
}

Tensor flip(C c) {
  Tensor x = c.x();
  for (int64_t axis : c.integers("dims"))
    x = take(x, axis, x.size(axis) - 1 - iota({x.size(axis)}, 0));
  return x;
}

Tensor roll(C c) {
  Shape axes = c.integers("dims"), shifts = c.integers("shifts");
  Tensor x = axes.empty() ? reshape(c.x(), {c.x().elements()}) : c.x();
  axes.resize(shifts.size());
  for (size_t index = 0; index < axes.size(); ++index) {
    int64_t axis = axes[index], length = std::max<int64_t>(x.size(axis), 1);
    int64_t moved = fromStart(shifts[index] % length, length);
    x = concat({slice(x, axis, length - moved, moved), slice(x, axis, 0, length - moved)}, axis);
  }
  return reshape(x, c.shape());
}

/// A negative amount cuts.
Tensor padAxis(C c, T x, int64_t axis, int64_t before, int64_t after) {
  std::string mode = c.text("mode", "constant");
  int64_t length = x.size(axis);
  if (mode == "constant") {
    auto filler = [&](int64_t amount) {
      return expand(cast(c.number("value", 0), x.kind),
                    replaced(x.shape, x.axis(axis), {std::max<int64_t>(amount, 0)}));
    };
    return slice(concat({filler(before), x, filler(after)}, axis), axis,
                 std::max<int64_t>(-before, 0), before + length + after);
  }
  Tensor place = iota({before + length + after}, 0) - before, last = length - 1;
  if (mode == "reflect")
    return take(x, axis, last - abs(last - abs(place)));
  return take(x, axis,
              mode == "circular" ? remainder(place, length) : minimum(maximum(place, 0), last));
}

Tensor pad(C c) {
  Shape amounts = c.integers("pad");
  c.skip({"mode", "value"});
  Tensor x = c.x();
  for (int64_t pair = 0; pair < std::ssize(amounts) / 2; ++pair)
    if (amounts[2 * pair] != 0 || amounts[2 * pair + 1] != 0)
      x = padAxis(c, x, -1 - pair, amounts[2 * pair], amounts[2 * pair + 1]);
  return x;
}

/// Between [channels, r, r, height, width] and [channels, height, r, width, r].
Tensor shufflePixels(C c, bool up) {
  int64_t r = c.integer(up ? "upscale_factor" : "downscale_factor");
  Tensor small = up ? c.x() : expand(0, c.shape());
  int64_t height = small.size(-2), width = small.size(-1),
          block = elementsOf({r, r, height, width});
  require(block > 0);
  int64_t channels = small.elements() / block;
  return reshape(up ? permute(reshape(c.x(), {channels, r, r, height, width}), {0, 3, 1, 4, 2})
                    : permute(reshape(c.x(), {channels, height, r, width, r}), {0, 2, 4, 1, 3}),
                 c.shape());
}

} // namespace

Operators shapeOperators() {
  return {
      {"view squeeze unflatten unsqueeze view_as", reshaped, kView},
      {"reshape flatten ravel reshape_as", reshaped, Aliasing::IfNotCopied},
      {"contiguous", reshaped, Aliasing::IfUnchanged},
      {"expand broadcast_to expand_as", expanded, kView},
      {"broadcast_tensors", broadcastTogether, Aliasing::WithEachTensor},
      {"meshgrid", meshGrid, Aliasing::WithEachTensor},
      {"permute", [](C c) { return permute(c.x(), c.integers("dims")); }, kView},
      {"transpose swapdims",
       [](C c) { return swapAxes(c.x(), c.integer("dim0"), c.integer("dim1")); }, kView},
      {"swapaxes", [](C c) { return swapAxes(c.x(), c.integer("axis0"), c.integer("axis1")); },
       kView},
      {"t numpy_T", [](C c) { return reverseAxes(c.x()); }, kView},
      {"mT", [](C c) { return swapAxes(c.x(), -1, -2); }, kView},
      {"movedim moveaxis",
       [](C c) { return moveAxes(c.x(), c.integers("source"), c.integers("destination")); }, kView},
      {"slice narrow", sliced, kView},
      {"select", selected, kView},
      {"split chunk split_with_sizes tensor_split unbind", pieces, kView},
      {"cat concat concatenate",
       [](C c) { return concat(c.tensors("tensors"), c.integer("dim", 0)); }},
      {"stack", stack},
      {"hstack", [](C c) { return concatPadded(c, c.shape().size() > 1); }},
      {"vstack", [](C c) { return concatPadded(c, 0); }},
      {"repeat tile", tile},
      {"repeat_interleave", repeatInterleave},
      {"flip", flip},
      {"roll", roll},
      {"pad constant_pad_nd", pad},
      {"pixel_shuffle", [](C c) { return shufflePixels(c, true); }},
      {"pixel_unshuffle", [](C c) { return shufflePixels(c, false); }},
  };
}

} // namespace zerocc::torch
