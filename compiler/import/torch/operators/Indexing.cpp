// Reading and writing at places that a tensor names.

#include "compiler/import/torch/Operators.h"

namespace zerocc::torch {
namespace {

using OptionalTensors = std::vector<std::optional<Tensor>>;

/// Places in a tensor, as rows of a matrix.
class Places {
public:
  /// As `x[indices]`, where an absent index is a whole axis.
  Places(T x, const OptionalTensors &indices) : moved(x), rows(0) {
    int64_t count = 1;
    for (int64_t axis = 0; axis < std::ssize(indices); ++axis) {
      if (!indices[axis])
        continue;
      Tensor index = *indices[axis];
      if (index.kind != Kind::Integer)
        fail("the number of places that a mask picks depends on the data; use torch.where");
      int64_t length = x.size(axis);
      expectIndices(index, -length, length - 1);
      index = where(index < 0, index + length, index);
      rows = axes.empty() ? index : rows * length + index;
      count *= length;
      axes.push_back(axis);
    }
    require(!axes.empty() && count > 0);
    moved = moveAxes(x, axes, range(0, std::ssize(axes)));
    matrixShape = {count, x.elements() / count};
    pickedShape = rows.shape;
    pickedShape.insert(pickedShape.end(), moved.shape.begin() + std::ssize(axes),
                       moved.shape.end());
    // The indices' axes replace those that they index, unless other axes lie between these.
    start = axes.back() - axes.front() + 1 == std::ssize(axes) ? axes.front() : 0;
  }

  Tensor read() const {
    Tensor picked = reshape(gatherRows(reshape(moved, matrixShape), rows), pickedShape);
    return moveAxes(picked, range(0, rows.rank()), range(start, start + rows.rank()));
  }

  Tensor add(T values) const { return restore(addTo(reshape(moved, matrixShape), values)); }

  /// PyTorch leaves open which of several values for one place wins. Here it is their mean.
  Tensor write(T values) const {
    Tensor hits = addToRows(expand(0, {matrixShape[0], 1}), rows, expand(1, rows.shape));
    Tensor written = addTo(expand(0, matrixShape), values) / atLeast(hits, 1);
    return restore(where(hits > 0, written, reshape(moved, matrixShape)));
  }

private:
  Tensor addTo(T matrix, T values) const {
    Shape own = range(0, rows.rank()), placed = range(start, start + rows.rank());
    Shape shape = moveAxes(expand(0, pickedShape), own, placed).shape, given = values.shape;
    while (given.size() > shape.size() && given[0] == 1)
      given.erase(given.begin());
    return addToRows(matrix, rows, moveAxes(expand(reshape(values, given), shape), placed, own));
  }

  Tensor restore(T matrix) const {
    return moveAxes(reshape(matrix, moved.shape), range(0, std::ssize(axes)), axes);
  }

  Tensor moved, rows;
  Shape axes, matrixShape, pickedShape;
  int64_t start;
};

/// `x.select(dim, index)` for each index.
Places slices(C c) {
  OptionalTensors indices(c.axis() + 1);
  indices.back() = reshape(c.tensor("index"), {c.tensor("index").elements()});
  return {c.x(), indices};
}

/// Each element's own place, but for `index` along one axis.
Places elements(T x, int64_t axis, T index) {
  OptionalTensors indices;
  for (int64_t each = 0; each < x.rank(); ++each)
    indices.emplace_back(each == axis ? index : iota(index.shape, each));
  return {x, indices};
}

Places elements(C c) { return elements(c.x(), c.axis(), c.tensor("index")); }

Tensor scattered(C c) {
  if (!c.has("src"))
    return c.tensor("value");
  Tensor source = c.tensor("src");
  for (int64_t axis = 0; axis < source.rank(); ++axis)
    source = slice(source, axis, 0, c.tensor("index").size(axis));
  return source;
}

Tensor takeAlong(C c) {
  if (!c.has("dim"))
    return Places(reshape(c.x(), {c.x().elements()}), {reshape(c.y(), c.shape())}).read();
  Tensor x = expand(c.x(), replaced(c.shape(), c.axis(), {c.x().size(c.axis())}));
  return elements(x, c.axis(), expand(c.y(), c.shape())).read();
}

Tensor indexPut(C c) {
  const OptionalTensors &indices = c.optionalTensors("indices");
  Tensor x = c.x(), values = c.tensor("values");
  bool adds = c.flag("accumulate");
  require(!indices.empty());
  // x[..., mask] = value needs no count of the places.
  if (const std::optional<Tensor> &mask = indices.back();
      mask && mask->kind == Kind::Bool && values.elements() == 1 &&
      std::count(indices.begin(), indices.end(), std::nullopt) + 1 == std::ssize(indices)) {
    Shape shape = mask->shape;
    require(x.rank() + 1 - std::ssize(indices) >= mask->rank());
    shape.resize(x.rank() + 1 - indices.size(), 1);
    return where(reshape(*mask, shape), adds ? x + reshape(values, {}) : reshape(values, {}), x);
  }
  Places places(x, indices);
  return adds ? places.add(values) : places.write(values);
}

Tensor embedding(C c) {
  int64_t frozen = c.integer("padding_idx", -1);
  Tensor indices = reshape(c.y(), {c.y().elements()});
  expectIndices(indices, 0, c.x().size(0) - 1);
  return reshape(gatherRows(c.x(), indices, frozen < 0 ? std::nullopt : std::optional(frozen)),
                 c.shape());
}

Tensor oneHot(C c) {
  expectIndices(c.x(), 0, c.integer("num_classes") - 1);
  return equal(iota(c.shape(), -1), reshape(c.x(), replaced(c.shape(), c.x().rank(), {1})));
}

Tensor triangle(C c, bool lower) {
  Shape matrix{c.x().size(-2), c.x().size(-1)};
  Tensor column = iota(matrix, 1), edge = iota(matrix, 0) + c.integer("diagonal", 0);
  Tensor inside = lower ? column <= edge : column >= edge;
  return c.kind() == Kind::Bool ? c.x() & inside : where(inside, c.x(), 0);
}

/// Of the matrices in the last two axes.
Places diagonalOf(T x, int64_t offset = 0) {
  int64_t row = std::max<int64_t>(-offset, 0), column = std::max<int64_t>(offset, 0);
  Tensor steps = iota({std::min(x.size(-2) - row, x.size(-1) - column)}, 0);
  require(x.rank() >= 2);
  OptionalTensors indices(x.rank() - 2);
  indices.insert(indices.end(), {steps + row, steps + column});
  return {x, indices};
}

Tensor diagonal(C c) {
  Tensor x = moveAxes(c.x(), {c.integer("dim1", 0), c.integer("dim2", 1)}, {-2, -1});
  return diagonalOf(x, c.integer("offset", 0)).read();
}

Tensor embedDiagonal(C c, int64_t offset) {
  return diagonalOf(expand(0, c.shape()), offset).add(c.x());
}

Tensor diag(C c) {
  int64_t offset = c.integer("diagonal", 0);
  return c.x().rank() == 1 ? embedDiagonal(c, offset) : diagonalOf(c.x(), offset).read();
}

Tensor fillDiagonal(C c) {
  require(c.x().rank() == 2);
  return where(equal(iota(c.shape(), 0), iota(c.shape(), 1)), cast(c.y(), c.kind()), c.x());
}

Tensor unfold(C c) {
  int64_t axis = c.x().axis(c.integer("dimension"));
  Shape windows{c.shape().at(axis), c.integer("size")};
  return moveAxes(take(c.x(), axis, iota(windows, 0) * c.integer("step") + iota(windows, 1)),
                  {axis + 1}, {-1});
}

} // namespace

Operators indexingOperators() {
  return {
      {"embedding", embedding},
      {"index", [](C c) { return Places(c.x(), c.optionalTensors("indices")).read(); }},
      {"index_put", indexPut},
      {"index_select", [](C c) { return slices(c).read(); }},
      {"index_add", [](C c) { return slices(c).add(c.tensor("source") * c.tensor("alpha", 1)); }},
      {"index_copy", [](C c) { return slices(c).write(c.tensor("source")); }},
      {"index_fill", [](C c) { return slices(c).write(c.tensor("value")); }},
      {"gather", [](C c) { return elements(c).read(); }},
      {"take_along_dim", takeAlong},
      {"scatter", [](C c) { return elements(c).write(scattered(c)); }},
      {"scatter_add", [](C c) { return elements(c).add(scattered(c)); }},
      {"one_hot", oneHot},
      {"tril", [](C c) { return triangle(c, true); }},
      {"triu", [](C c) { return triangle(c, false); }},
      {"diagonal", diagonal, Aliasing::Always},
      {"diag", diag},
      {"diag_embed", [](C c) { return embedDiagonal(c, c.integer("offset", 0)); }},
      {"fill_diagonal", fillDiagonal},
      {"trace", [](C c) { return total(diagonalOf(c.x()).read()); }},
      {"unfold", unfold, Aliasing::Always},
  };
}

} // namespace zerocc::torch
