// The rules by which a result takes an operand's memory, or an operand a part of the result's.

#include "passes/Aliasing.h"

#include "dialects/sched/Access.h"
#include "passes/Utilities.h"

using namespace mlir;
using namespace zerocc;

MemRefType zerocc::bufferTypeOf(Type type) {
  if (auto flat = dyn_cast<zero::FlatType>(type))
    return MemRefType::get({flat.getLocalElements()}, flat.getElementType());
  if (auto owned = dyn_cast<zero::OwnedType>(type))
    type = owned.getTensor();
  if (auto evicted = dyn_cast<zero::EvictedType>(type))
    type = evicted.getTensor();

  auto tensor = cast<ShapedType>(type);
  return MemRefType::get(tensor.getShape(), tensor.getElementType());
}

/// Whether a sum may take over the buffer of `value`. A state's buffer must keep what it holds.
static bool isSpareAfterUse(Value value) {
  return value.hasOneUse() && !value.getDefiningOp<zero::LoadOp>();
}

Value zerocc::aliasedOperand(Operation *op, zero::AxesAttr mesh) {
  if (isa<graph::ReshapeOp, zero::AwaitOp>(op))
    return op->getOperand(0);

  // A rank that is alone in its group has nothing to send, and its shard is the whole.
  if (auto collective = dyn_cast<zero::Collective>(op))
    return collective.getGroup(mesh).size == 1 ? op->getOperand(0) : Value();
  if (auto shard = dyn_cast<zero::ShardOp>(op)) {
    bool isAlone = shard.getSource().getType().groupChangedIn(shard.getType()).size == 1;
    return isAlone ? shard.getSource() : Value();
  }

  // A first term that needs no conversion is already the total.
  auto sum = dyn_cast<zero::SumOp>(op);
  if (sum && !sum.getTotal() && isSpareAfterUse(sum.getTerm()) &&
      bufferTypeOf(sum.getTerm().getType()) == bufferTypeOf(sum.getType()))
    return sum.getTerm();
  return {};
}

Value zerocc::reusableOperand(Operation *op) {
  if (auto sum = dyn_cast<zero::SumOp>(op)) {
    Value total = sum.getTotal();
    return total && isSpareAfterUse(total) && total.getType() == sum.getType() ? total : Value();
  }

  if (auto maxima = dyn_cast<zero::MaximaOp>(op))
    return maxima.getEarlier();
  if (auto move = dyn_cast<zero::MoveOp>(op))
    return move.getEarlier();

  auto call = dyn_cast<graph::LibraryCall>(op);
  Value input = call ? call.getInPlaceInput() : Value();
  if (!input || !input.hasOneUse() || input.getType() != op->getResult(0).getType())
    return {};

  // It must own its buffer, as a weight or a view does not; and in a loop, be made on each trip.
  Operation *producer = input.getDefiningOp();
  bool ownsBuffer =
      producer && (isCompute(producer) || isa<arith::ConstantOp, zero::RestoreOp>(producer));
  return ownsBuffer && producer->getBlock() == op->getBlock() ? input : Value();
}

SmallVector<int64_t> zerocc::partOffsets(Operation *op) {
  SmallVector<int64_t> offsets;
  if (auto pack = dyn_cast<zero::PackOp>(op)) {
    for (int64_t offset : pack.getOffsets())
      offsets.push_back(zero::bytesFor(pack.getType().getElementType(), offset));
  } else if (isRowConcat(op)) {
    int64_t end = 0;
    for (Value part : op->getOperands()) {
      offsets.push_back(end);
      end += sched::bytesOf(part);
    }
  }
  return offsets;
}
