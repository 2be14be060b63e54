// The ops whose result depends on where an element is, and not only on its offset.

#include "passes/codegen/Emitter.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/TypeSwitch.h"

#include <limits>

using namespace mlir;
using namespace zerocc::graph;

namespace zerocc::codegen {

/// Below this many lanes, copies of the code cost more to compile than they save.
constexpr int64_t kNarrowestVector = 4;

constexpr int64_t kLargestWord = std::numeric_limits<uint32_t>::max();

static int64_t strideOf(ArrayRef<int64_t> shape, size_t axis) {
  return ShapedType::getNumElements(shape.drop_front(axis + 1));
}

/// The result's shape with its leading axis split among the rows of keys.
static SmallVector<int64_t> keyedShape(RandomOp op) {
  SmallVector<int64_t> keyed{shapeOf(op.getKeys()).front()};
  llvm::append_range(keyed, shapeOf(op));
  keyed[1] /= keyed[0];
  return keyed;
}

static int64_t joinedLength(ValueRange inputs, size_t axis) {
  int64_t length = 0;
  for (Value input : inputs)
    length += shapeOf(input)[axis];
  return length;
}

/// Whether the lanes are sure to come from one input.
static bool avoidsJoints(ConcatOp op, const Position &position, const IndexSpace &space) {
  const Index &index = position.indices[op.getAxis()];
  int64_t lanes = position.lanesAlong(op.getAxis()), joint = 0;
  return llvm::all_of(op.getInputs(), [&](Value input) {
    joint += shapeOf(input)[op.getAxis()];
    return joint <= index.constant || joint >= space.max(index) + lanes ||
           (index + -joint).commonDivisor(lanes) == lanes;
  });
}

std::optional<Position> Emitter::locate(Shape tensorShape, const Elements &elements) {
  Position position{space.delinearize(elements.offset, tensorShape), elements.lanes};
  if (elements.lanes == 1)
    return position;
  for (auto [axis, length] : llvm::enumerate(tensorShape)) {
    position.axis = axis;
    if (strideOf(tensorShape, axis) == elements.stride &&
        space.max(position.indices[axis]) + elements.lanes <= length)
      return position;
  }
  return std::nullopt;
}

/// Finds the elements in the result of `op`, if it can compute them as one vector.
std::optional<Position> Emitter::locateFor(Operation *op, const Elements &elements) {
  auto randomOp = dyn_cast<RandomOp>(op);
  std::optional<Position> position = randomOp ? locate(keyedShape(randomOp), elements)
                                              : locate(shapeOf(op->getResult(0)), elements);
  if (!position || elements.lanes == 1)
    return position;
  bool isVector =
      llvm::TypeSwitch<Operation *, bool>(op)
          .Case([&](RandomOp) {
            return position->axis > 0 && (elements.lanes - 1) * elements.stride <= kLargestWord;
          })
          .Case([&](GatherOp) { return position->axis + 1 == position->indices.size(); })
          .Case([&](ConcatOp concatOp) { return avoidsJoints(concatOp, *position, space); })
          .Case([&](ReduceOp reduction) { return !reducesRows(reduction); })
          .Default(true);
  return isVector ? position : std::nullopt;
}

Elements Emitter::elementsAt(Shape tensorShape, const Position &position) const {
  return {space.linearize(position.indices, tensorShape), position.lanes,
          position.lanes == 1 ? 1 : strideOf(tensorShape, position.axis)};
}

Value Emitter::computePositional(Value tensor, const Elements &elements) {
  std::optional<Position> found = locateFor(tensor.getDefiningOp(), elements);
  if (!found)
    return computeNarrower(tensor, elements);
  Position &position = *found;
  return llvm::TypeSwitch<Operation *, Value>(tensor.getDefiningOp())
      .Case([&](IotaOp op) {
        Value first = space.emit(b, position.indices[op.getAxis()]);
        return splat(b, laneSequence(b, first, 1, position.lanesAlong(op.getAxis())),
                     position.lanes);
      })
      .Case([&](SliceOp op) {
        position.indices[op.getAxis()].constant += op.getStart();
        return evaluate(op.getInput(), position);
      })
      .Case([&](BroadcastOp op) { return broadcast(op, position); })
      .Case([&](TransposeOp op) { return transpose(op, position); })
      .Case([&](ConcatOp op) { return concat(op.getInputs(), op.getAxis(), 0, position); })
      .Case([&](GatherOp op) { return gather(op, position); })
      .Case([&](RandomOp op) { return random(op, position, elements.stride); })
      .Case([&](ReduceOp op) { return reduce(op, elements, position); })
      .DefaultUnreachable("the verifier admits no other op");
}

/// Computes the elements as two half vectors if narrower ones will do, or else a lane at a time.
Value Emitter::computeNarrower(Value tensor, const Elements &elements) {
  for (int64_t lanes = elements.lanes; lanes % 2 == 0 && lanes > kNarrowestVector; lanes /= 2) {
    if (!locateFor(tensor.getDefiningOp(), {elements.offset, lanes / 2, elements.stride}))
      continue;
    Elements half{elements.offset, elements.lanes / 2, elements.stride};
    Value low = evaluate(tensor, half);
    half.offset.constant += half.lanes * half.stride;
    Value high = evaluate(tensor, half);
    return vector::ShuffleOp::create(b, low, high, llvm::to_vector(llvm::seq(elements.lanes)));
  }

  int64_t lanes = elements.lanes;
  Value zeros = splatConstant(b, b.getZeroAttr(elementTypeOf(tensor)), lanes);
  return loop(lanes, /*share=*/std::nullopt, zeros, [&](const Index &lane, ValueRange carried) {
    Value scalar = evaluate(tensor, Elements{elements.offset + lane * elements.stride});
    // Inserting at a variable position would send the vector through memory.
    Value all = laneSequence(b, indexConstant(b, 0), 1, lanes);
    Value current = laneSequence(b, space.emit(b, lane), 0, lanes);
    Value isCurrent = arith::CmpIOp::create(b, arith::CmpIPredicate::eq, all, current);
    return Values{arith::SelectOp::create(b, isCurrent, splat(b, scalar, lanes), carried.front())};
  })[0];
}

Value Emitter::broadcast(BroadcastOp op, Position position) {
  SmallVector<int64_t> source(position.indices.size() - shapeOf(op.getInput()).size(), 1);
  llvm::append_range(source, shapeOf(op.getInput()));
  for (auto [index, length] : llvm::zip_equal(position.indices, source))
    if (length == 1)
      index = {};
  int64_t lanes = position.lanes;
  if (source[position.axis] == 1)
    position.lanes = 1;
  return splat(b, evaluate(op.getInput(), elementsAt(source, position)), lanes);
}

Value Emitter::transpose(TransposeOp op, const Position &position) {
  Position source = position;
  source.axis = op.getPermutation()[position.axis];
  for (auto [axis, index] : llvm::zip_equal(op.getPermutation(), position.indices))
    source.indices[axis] = index;
  return evaluate(op.getInput(), source);
}

/// Chooses among `inputs`, of which the first begins at `start`: at compile time where the index's
/// range allows, and otherwise by a binary search.
Value Emitter::concat(ValueRange inputs, size_t axis, int64_t start, Position position) {
  Index &index = position.indices[axis];
  if (inputs.size() == 1) {
    int64_t length = shapeOf(inputs.front())[axis], lanes = position.lanesAlong(axis);
    // Count in vectors, to keep their alignment. The input need not begin or end on one.
    int64_t unit = index.commonDivisor(lanes), first = llvm::divideCeil(start, unit);
    int64_t count = (start + length - lanes) / unit - first + 1;
    Index vector = space.clamp(space.divide(index, unit).quotient, first, count);
    index = vector * unit + (first * unit - start);
    return evaluate(inputs.front(), position);
  }

  ValueRange low = inputs.take_front(inputs.size() / 2), high = inputs.drop_front(low.size());
  int64_t joint = start + joinedLength(low, axis);
  auto fromLow = [&] { return Values{concat(low, axis, start, position)}; };
  auto fromHigh = [&] { return Values{concat(high, axis, joint, position)}; };
  if (space.max(index) < joint)
    return fromLow()[0];
  if (index.constant >= joint)
    return fromHigh()[0];

  Value at = space.emit(b, index);
  Value isLow = arith::CmpIOp::create(b, arith::CmpIPredicate::ult, at, indexConstant(b, joint));
  Type type = registerType(elementTypeOf(inputs.front()), position.lanes);
  auto branch = scf::IfOp::create(b, type, isLow, /*withElseRegion=*/true);
  fill(branch.thenBlock(), /*isLoop=*/false, fromLow);
  fill(branch.elseBlock(), /*isLoop=*/false, fromHigh);
  return branch.getResult(0);
}

Value Emitter::gather(GatherOp op, const Position &position) {
  Position lookup{SmallVector<Index>(ArrayRef(position.indices).drop_back())};
  Index wanted = space.variable(evaluate(op.getIndices(), lookup), kLargestWord);
  int64_t rows = std::min<int64_t>(shapeOf(op.getTable()).front(), int64_t{1} << 31);
  Position source{{space.clamp(wanted, 0, rows), position.indices.back()}, position.lanes, 1};
  Value found = evaluate(op.getTable(), source);

  Value at = space.emit(b, wanted);
  Value isInside = arith::CmpIOp::create(b, arith::CmpIPredicate::ult, at, indexConstant(b, rows));
  Value zeros = splatConstant(b, b.getZeroAttr(elementTypeOf(op)), position.lanes);
  return arith::SelectOp::create(b, isInside, found, zeros);
}

Value Emitter::random(RandomOp op, const Position &position, int64_t stride) {
  const Index &row = position.indices.front();
  RandomKey key{evaluate(op.getKeys(), Elements{row * 2}),
                evaluate(op.getKeys(), Elements{row * 2 + 1})};
  Value salt = evaluate(op.getSalt(), Elements{});
  Index first =
      space.linearize(ArrayRef(position.indices).drop_front(), Shape(keyedShape(op)).drop_front());

  // A shorter row keeps its key, so that what depends on the key alone leaves the loops.
  if (space.max(first) + (position.lanes - 1) * stride > kLargestWord) {
    key = advance(b, key, space.emit(b, first));
    first = {};
  }
  return uniform(b, key, salt, laneSequence(b, space.emit(b, first), stride, position.lanes));
}

} // namespace zerocc::codegen
