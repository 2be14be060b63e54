// Cuts a rank's tokens out of whole rows, joins them again, and trades them for heads.

#include "passes/graph/Shard.h"

#include "dialects/zero/Zero.h"
#include "passes/graph/Randomness.h"

#include <numeric>

using namespace mlir;
using namespace zerocc;
using namespace zerocc::graph;

/// Moves an axis to another place. If it passes only axes of 1, or is one, nothing is copied.
static Value moveAxis(TensorBuilder &b, Value tensor, int64_t from, int64_t to) {
  ArrayRef<int64_t> shape = shapeOf(tensor);
  auto order = llvm::to_vector(llvm::seq<int64_t>(shape.size()));
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);

  if (!llvm::is_sorted(
          llvm::filter_to_vector(order, [&](int64_t axis) { return shape[axis] > 1; })))
    return b.transpose(tensor, order);
  return b.reshape(tensor, llvm::map_to_vector(order, [&](int64_t axis) { return shape[axis]; }));
}

/// Memory holds no masks, so one is moved as numbers.
static Value moveStored(TensorBuilder &b, Value tensor, function_ref<Value(Value)> move) {
  if (!elementTypeOf(tensor).isInteger(1))
    return move(tensor);
  return b.less(0.0, move(b.select(tensor, 1.0, 0.0)));
}

Shard::Shard(const RowWise &rowWise, TensorBuilder &b, int64_t length, int64_t ranks, Value index)
    : Part(rowWise, b, rowWise.rows / length * llvm::divideCeilSigned(length, ranks)),
      length(length), ranks(ranks), local(llvm::divideCeilSigned(length, ranks)),
      sequences(rowWise.rows / length), index(index) {
  SmallVector<int64_t> shape{sequences, local, 1};
  Value place = b.add(b.iota(shape, 1), b.mul(index, static_cast<double>(local)));
  Value isWithin = b.less(place, static_cast<double>(length));
  Value start = b.mul(b.iota(shape, 0), static_cast<double>(length));

  sources = b.reshape(b.add(start, b.select(isWithin, place, length - 1.0)), height);
  isReal = b.reshape(isWithin, {height, 1});
}

//===--- Rows ---===//

Value Shard::cut(Value whole) {
  return moveStored(b, whole, [&](Value stored) {
    Value table = b.reshape(stored, {rowWise.rows, rowWise.widthOf(whole)});
    return b.reshape(b.gather(table, sources), rowWise.partShape(whole, height));
  });
}

Value Shard::withoutPadding(Value value, double filler) {
  Value part = of(value);
  if (local * ranks == length)
    return part;

  Value rows = b.reshape(part, {height, rowWise.widthOf(value)});
  return b.reshape(b.select(isReal, rows, filler), shapeOf(part));
}

Value Shard::advanceBy(Value keys, int64_t numbersOfRank) {
  return advanceKeys(b, keys, numbersOfRank, index, ranks);
}

Value Shard::keysFor(Value keys, int64_t width) { return advanceBy(keys, local * width); }

Value Shard::allGather(Value own) {
  return zero::CommunicateOp::create(b, withLength(own, 0, ranks * shapeOf(own)[0]),
                                     zero::CollectiveKind::AllGather, own, zero::AxisKind::Sequence,
                                     ranks);
}

Value Shard::combine(Reduction kind, Value own) { return b.reduce(kind, allGather(own), 0); }

/// From ranks x sequences x local x ... to sequences x length x ...
Value Shard::joinTokens(Value parts) {
  SmallVector<int64_t> shape{sequences, ranks * local};
  llvm::append_range(shape, shapeOf(parts).drop_front(3));
  return b.slice(b.reshape(moveAxis(b, parts, 0, 1), shape), 1, 0, length);
}

Value Shard::gather(Value value) {
  return moveStored(b, of(value), [&](Value part) {
    Value parts = allGather(b.reshape(part, {1, sequences, local, rowWise.widthOf(value)}));
    return b.reshape(joinTokens(parts), shapeOf(value));
  });
}

//===--- Attention ---===//

Value Shard::exchange(Value parts) {
  // Attention rounds its operands anyway, so they and their gradients travel in the training type.
  auto narrow = [&](Value tensor) {
    return elementTypeOf(tensor).isF32() ? b.allowDowncast(tensor) : tensor;
  };
  return narrow(zero::CommunicateOp::create(b, parts.getType(), zero::CollectiveKind::AllToAll,
                                            narrow(parts), zero::AxisKind::Sequence, ranks));
}

SmallVector<Value> Shard::toHeads(ValueRange tensors) {
  // What is row-wise comes first for all three, so that one chain of tiles computes them.
  SmallVector<Value> parts;
  int64_t elements = 0;
  for (Value tensor : tensors) {
    int64_t heads = shapeOf(tensor)[2], size = shapeOf(tensor)[3];
    int64_t copies = std::lcm(heads, ranks) / heads;
    Value repeated =
        b.broadcast(b.reshape(of(tensor), {height, heads, 1, size}), {height, heads, copies, size});
    parts.push_back(b.reshape(repeated, {sequences, local, ranks, heads * copies / ranks, size}));
    elements += typeOf(repeated).getNumElements();
  }
  for (Value &part : parts)
    part = moveAxis(b, part, 2, 0);

  // Small tensors share a collective. Large ones each travel while the next is packed.
  constexpr int64_t kBucketElements = int64_t{1} << 22;
  if (elements > kBucketElements)
    return llvm::map_to_vector(parts, [&](Value part) { return joinTokens(exchange(part)); });

  Value bucket = exchange(b.concat(parts, 3));
  int64_t end = 0;
  return llvm::map_to_vector(parts, [&](Value part) {
    int64_t heads = shapeOf(part)[3];
    return joinTokens(b.slice(bucket, 3, std::exchange(end, end + heads), heads));
  });
}

Value Shard::toTokens(Value heads) {
  if (int64_t padding = ranks * local - length; padding > 0)
    heads = b.concat({heads, b.splat(withLength(heads, 1, padding), 0)}, 1);

  ArrayRef<int64_t> shape = shapeOf(heads);
  Value parts = b.reshape(heads, {sequences, ranks, local, shape[2], shape[3]});
  return moveAxis(b, exchange(moveAxis(b, parts, 1, 0)), 0, 2);
}

void Shard::attend(AttentionOp op) {
  SmallVector<Value> inputs = toHeads(op.getOperands().take_front(3));
  int64_t heads = shapeOf(inputs[0])[2];
  Value keys = op.getKeys() ? advanceBy(op.getKeys(), heads * length * length) : Value();

  auto own = cast<AttentionOp>(b.clone(*op));
  own->setOperands(0, inputs.size(), inputs);
  if (keys)
    own.getKeysMutable().assign(keys);
  own.getOutput().setType(typeOf(inputs[0]));
  own.getLogSumExp().setType(withLength(op.getLogSumExp(), 1, heads));

  set(op.getOutput(),
      b.reshape(toTokens(own.getOutput()), rowWise.partShape(op.getOutput(), height)));
}
