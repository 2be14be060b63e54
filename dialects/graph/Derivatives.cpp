// The derivatives of the `graph` ops, but for the library calls, which have theirs in calls/.

#include "dialects/graph/Backward.h"
#include "dialects/graph/Loss.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace zerocc::graph;

void BroadcastOp::differentiate(Backward &b) {
  b.contribute(getInput(), [&] { return b.sumTo(b.cotangent(*this), shapeOf(getInput())); });
}

void ReshapeOp::differentiate(Backward &b) {
  b.contribute(getInput(), [&] { return b.reshape(b.cotangent(*this), shapeOf(getInput())); });
}

void TransposeOp::differentiate(Backward &b) {
  b.contribute(getInput(), [&] {
    return b.transpose(b.cotangent(*this), invertPermutationVector(getPermutation()));
  });
}

void SliceOp::differentiate(Backward &b) {
  b.contribute(getInput(), [&] {
    SmallVector<Value> parts;
    auto pad = [&](int64_t length) {
      if (length > 0)
        parts.push_back(b.splat(withLength(*this, getAxis(), length), 0));
    };
    pad(getStart());
    parts.push_back(b.cotangent(*this));
    pad(shapeOf(getInput())[getAxis()] - getStart() - getType().getDimSize(getAxis()));
    return b.concat(parts, getAxis());
  });
}

void ConcatOp::differentiate(Backward &b) {
  int64_t start = 0;
  for (Value input : getInputs()) {
    int64_t length = shapeOf(input)[getAxis()];
    b.contribute(input, [&] { return b.slice(b.cotangent(*this), getAxis(), start, length); });
    start += length;
  }
}

void SplitOp::differentiate(Backward &b) {
  b.contribute(getInput(), [&] {
    return b.joinTiles(
        llvm::map_to_vector(getTiles(), [&](Value tile) { return b.cotangent(tile); }));
  });
}

void GatherOp::differentiate(Backward &b) {
  b.contribute(getTable(), [&] {
    Value indices = getIndices();
    if (std::optional<int64_t> frozen = getFrozenRow())
      indices = b.select(b.equal(indices, static_cast<double>(*frozen)), -1.0, indices);
    Value rows = LookupGradOp::create(b, getTable().getType().clone(b.getF32Type()), indices,
                                      b.cotangent(*this), /*addend=*/Value());
    return b.convert(rows, elementTypeOf(getTable()));
  });
}

void WindowsOp::differentiate(Backward &b) {
  b.contribute(getTable(), [&] {
    ArrayRef<int64_t> shape = shapeOf(getTable());
    Value rows = b.reshape(b.cotangent(*this), {typeOf(getIndices()).getNumElements(), shape[1]});
    return b.reshape(b.sum(b.gather(rows, getReaders()), 1), shape);
  });
}

void GatherSumOp::differentiate(Backward &b) {
  b.contribute(getTable(),
               [&] { return b.gatherSum(b.cotangent(*this), getReaders(), getIndices()); });
}

void ReduceOp::differentiate(Backward &b) {
  b.contribute(getInput(), [&] {
    if (getKind() == Reduction::Sum)
      return b.broadcast(b.cotangent(*this), shapeOf(getInput()));
    Value winners = b.select(b.equal(getInput(), getResult()), 1.0, 0.0);
    return b.mul(winners, b.div(b.cotangent(*this), b.sum(winners, getAxis())));
  });
}

void SigmoidOp::differentiate(Backward &b) {
  b.contribute(getInput(), [&] {
    return b.mul(b.cotangent(*this), b.mul(getResult(), b.sub(1.0, getResult())));
  });
}

void SoftmaxOp::differentiate(Backward &b) {
  b.contribute(getInput(), [&] {
    Value g = b.cotangent(*this);
    return b.mul(getResult(), b.sub(g, b.sum(b.mul(g, getResult()), -1)));
  });
}

void RelaxOp::differentiate(Backward &b) {
  b.contribute(getInput(), [&] { return b.allowDowncast(b.cotangent(*this)); });
}

void DropoutOp::differentiate(Backward &b) {
  b.contribute(getInput(), [&] {
    return DropoutOp::create(b, getType(), b.cotangent(*this), getKeys(), getRate(), getSalt());
  });
}

void NoiseOp::differentiate(Backward &b) {
  b.contribute(getInput(), [&] { return b.cotangent(*this); });
}

void CrossEntropyOp::differentiate(Backward &b) {
  b.contribute(getLogits(), [&] {
    return RowLosses(b, getLogits(), getTargets()).gradient(b.cotangent(getSum()));
  });
}

void LinearCrossEntropyOp::differentiate(Backward &b) {
  // Only for these is the gradient sure to be added in place, which a skipped call leaves as it is.
  auto addsInPlace = [](Value matrix) {
    return matrix && (matrix.getDefiningOp<ReadOp>() || matrix.hasOneUse());
  };
  bool weightInPlace = addsInPlace(getWeight()), upInPlace = addsInPlace(getUp());

  SmallVector<Value> hiddenParts, downParts;
  Value sum = expandInChunks(b, *this, [&](const LossChunk &chunk, RowLosses &losses) {
    Value seed = b.cotangent(getSum());
    if (getPerRow())
      seed = b.slice(seed, 0, chunk.start, chunk.length);

    // If the chunk is skipped, these parts hold anything, but only for rows that nothing looks up.
    Value g = losses.gradient(seed);
    if (b.needs(getHidden()))
      hiddenParts.push_back(losses.mayBeSkipped(b.matmul(g, getWeight(), {})));

    auto contributeProduct = [&](Value matrix, Value rows, bool inPlace) {
      b.contribute(matrix, [&] {
        if (inPlace)
          return losses.mayBeSkipped(b.matmul(g, rows, {.transposeLhs = true}));
        return b.matmul(losses.zeroIfSkipped(g), rows, {.transposeLhs = true});
      });
    };
    contributeProduct(getWeight(), chunk.hidden, weightInPlace);
    if (getBias())
      b.contribute(getBias(), [&] {
        return b.sumTo(losses.zeroIfSkipped(b.allowDowncast(g)), shapeOf(getBias()));
      });

    if (getDown() && b.needs(getDown()))
      downParts.push_back(losses.mayBeSkipped(b.matmul(g, getUp(), {})));
    if (getUp())
      contributeProduct(getUp(), chunk.down, upInPlace);
  });

  if (getDown())
    b.contribute(getDown(), [&] { return b.concat(downParts, 0); });
  b.contribute(getHidden(), [&] { return b.concat(hiddenParts, 0); });
  if (!getPerRow())
    b.recomputed(getSum(), sum);
}
