// Reading and writing at places that a tensor names.

#include "compiler/import/torch/Operators.h"

#include <bit>

namespace zerocc::torch {
namespace {

using OptionalTensors = std::vector<std::optional<Tensor>>;

/// Whether an index may be negative, to count from the end.
enum class Negatives { Refused, Allowed };

/// Places in a tensor, as rows of a matrix.
class Places {
public:
  /// As `x[indices]`, where an absent index is a whole axis.
  Places(T x, const OptionalTensors &indices, Negatives negatives) : moved(x), rows(0) {
    int64_t count = 1;
    for (int64_t axis = 0; axis < std::ssize(indices); ++axis) {
      if (!indices[axis])
        continue;
      Tensor index = *indices[axis];
      if (index.kind != Kind::Integer)
        fail("the number of places that a mask picks depends on the data; use torch.where");
      int64_t length = x.size(axis);
      expectIndices(index, negatives == Negatives::Allowed ? -length : 0, length - 1);
      if (negatives == Negatives::Allowed)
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
    findKeptAxes(x, indices);
  }

  Tensor read() const {
    Tensor picked = reshape(gatherRows(reshape(moved, matrixShape), rows, kept), pickedShape);
    return moveAxes(picked, range(0, rows.rank()), range(start, start + rows.rank()));
  }

  Tensor add(T values) const {
    return restore(addToRows(reshape(moved, matrixShape), rows, arrange(values), kept));
  }

  /// Gives all places one number.
  Tensor fill(T value) const { return replace(reshape(value, {})); }

  /// As in PyTorch on one thread, the last of several values for a place stays, and all of them get
  /// the place's gradient.
  Tensor write(T values) const {
    if (values.isConstant())
      return fill(cast(values.number, values.kind));
    return replace(addToRows(expand(0, matrixShape), rows, keepLast(arrange(values)), kept));
  }

private:
  /// An index that only counts along its whole axis keeps the places along that axis apart.
  void findKeptAxes(T x, const OptionalTensors &indices) {
    sharingAxes = range(0, rows.rank());
    int64_t tableStride = matrixShape[0];
    for (int64_t axis : axes) {
      T index = *indices[axis];
      tableStride /= x.size(axis);
      std::optional<int64_t> own = countingAxis(index);
      if (!own)
        continue;

      int64_t common = *own + rows.rank() - index.rank();
      std::erase(sharingAxes, common);
      if (index.size(*own) == x.size(axis))
        kept.push_back({x.size(axis), tableStride,
                        elementsOf({rows.shape.begin() + common + 1, rows.shape.end()})});
    }
  }

  /// A value for each element of each place, in `pickedShape`.
  Tensor arrange(T values) const {
    Shape own = range(0, rows.rank()), placed = range(start, start + rows.rank());
    Shape shape = moveAxes(expand(0, pickedShape), own, placed).shape, given = values.shape;
    while (given.size() > shape.size() && given[0] == 1)
      given.erase(given.begin());
    return moveAxes(expand(reshape(values, given), shape), placed, own);
  }

  /// For each row of the matrix, the sum of `writes` over the indices that name it.
  Tensor countWrites(T writes) const {
    return addToRows(expand(0, {matrixShape[0], 1}), rows, writes, kept);
  }

  /// Makes 0 of the values that a later one overwrites, but leaves them their gradient.
  Tensor keepLast(T values) const {
    Tensor order = 0;
    int64_t rivals = 1;
    for (int64_t axis : sharingAxes) {
      order = order * rows.size(axis) + iota(rows.shape, axis);
      rivals *= rows.size(axis);
    }
    if (rivals == 1)
      return values;

    // Bit by bit from the highest, a write drops out if a rival for its place comes later.
    Tensor stays = expand(1.0, rows.shape);
    for (auto bit = static_cast<int64_t>(std::bit_floor<uint64_t>(rivals - 1)); bit > 0; bit /= 2) {
      Tensor late = where(unequal(order & bit, 0), stays, 0);
      Tensor anyLate = reshape(gatherRows(countWrites(late), rows, kept), rows.shape);
      stays = where(anyLate > 0, late, stays);
    }

    Shape column = rows.shape;
    column.resize(pickedShape.size(), 1);
    Tensor finite = where(abs(values) < kInfinity, values, 0);
    return where(reshape(stays, column) > 0, values, finite - detach(finite));
  }

  /// Takes the places from `matrix`, and keeps the rest.
  Tensor replace(T matrix) const {
    Tensor isNamed = countWrites(expand(1, rows.shape)) > 0;
    return restore(where(isNamed, cast(matrix, moved.kind), reshape(moved, matrixShape)));
  }

  Tensor restore(T matrix) const {
    return moveAxes(reshape(matrix, moved.shape), range(0, std::ssize(axes)), axes);
  }

  Tensor moved, rows;
  Shape axes, matrixShape, pickedShape;
  int64_t start;
  KeptAxes kept;
  /// The axes of `rows` along which two may be the same.
  Shape sharingAxes;
};

/// `x.select(dim, index)` for each index.
Places slices(C c, Negatives negatives = Negatives::Refused) {
  OptionalTensors indices(c.axis() + 1);
  indices.back() = reshape(c.tensor("index"), {c.tensor("index").elements()});
  return {c.x(), indices, negatives};
}

/// Each element's own place, but for `index` along one axis.
Places elements(T x, int64_t axis, T index, Negatives negatives) {
  OptionalTensors indices;
  for (int64_t each = 0; each < x.rank(); ++each)
    indices.emplace_back(each == axis ? index : iota(index.shape, each));
  return {x, indices, negatives};
}

Places elements(C c) { return elements(c.x(), c.axis(), c.tensor("index"), Negatives::Refused); }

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
    return Places(reshape(c.x(), {c.x().elements()}), {reshape(c.y(), c.shape())},
                  Negatives::Refused)
        .read();
  Tensor x = expand(c.x(), replaced(c.shape(), c.axis(), {c.x().size(c.axis())}));
  return elements(x, c.axis(), expand(c.y(), c.shape()), Negatives::Allowed).read();
}

Tensor index(C c) { return Places(c.x(), c.optionalTensors("indices"), Negatives::Allowed).read(); }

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
  Places places(x, indices, Negatives::Allowed);
  return adds ? places.add(values) : places.write(values);
}

Tensor embedding(C c) {
  int64_t frozen = c.integer("padding_idx", -1);
  Tensor indices = reshape(c.y(), {c.y().elements()});
  expectIndices(indices, 0, c.x().size(0) - 1);
  return reshape(gatherRows(c.x(), indices, {}, frozen < 0 ? std::nullopt : std::optional(frozen)),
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
  return {x, indices, Negatives::Refused};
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
      {"index", index},
      {"index_put", indexPut},
      {"index_select", [](C c) { return slices(c).read(); }},
      {"index_add", [](C c) { return slices(c).add(c.tensor("source") * c.tensor("alpha", 1)); }},
      {"index_copy", [](C c) { return slices(c).write(c.tensor("source")); }},
      {"index_fill", [](C c) { return slices(c, Negatives::Allowed).fill(c.tensor("value")); }},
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
