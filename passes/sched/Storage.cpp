// Sends each value to where it will be wanted, and makes the allocations and views for that.

#include "passes/sched/Storage.h"

using namespace mlir;
using namespace zerocc;
using namespace zerocc::sched;

Storage::Storage(func::FuncOp entry, zero::AxesAttr mesh, Block &target, ImplicitLocOpBuilder &b,
                 Globals &globals)
    : target(target), b(b), globals(globals) {
  entry.walk([&](Block *block) { findDestinations(*block, mesh); });
}

void Storage::findDestinations(Block &block, zero::AxesAttr mesh) {
  // A value can lie in only one place, so its last user gets it and the others get copies. One from
  // outside a loop must last through all trips, and so stays where it is.
  auto sendTo = [&](Value value, Destination destination) {
    if (value.getParentBlock() == &block)
      destinations.try_emplace(value, destination);
  };

  for (Operation &op : llvm::reverse(block)) {
    if (auto store = dyn_cast<zero::StoreOp>(op))
      sendTo(store.getValue(), {.state = store.getState()});

    for (auto [offset, part] : llvm::zip_first(partOffsets(&op), op.getOperands()))
      sendTo(part, {op.getResult(0), offset});

    // A result that takes an operand's buffer is in the right place only if the operand was. So a
    // chain of matmuls that add to each other runs inside the gradient bucket from its start.
    Value shared = aliasedOperand(&op, mesh);
    shared = shared ? shared : reusableOperand(&op);
    if (shared && destinations.contains(op.getResult(0)))
      sendTo(shared, {op.getResult(0)});
  }
}

/// For reports. Converting or moving a buffer does not change what it holds.
static Contents contentsOf(Value value) {
  if (!isa<zero::FlatType>(value.getType()))
    return Contents::Activations;
  if (auto reduced = value.getDefiningOp<zero::AllReduceOp>();
      reduced && reduced.getSource().getDefiningOp<zero::StatisticsOp>())
    return Contents::Other;

  Operation *origin = value.getDefiningOp();
  auto gather = dyn_cast_if_present<zero::AllGatherOp>(origin);
  if (isa_and_present<zero::MaximaOp>(gather ? gather.getSource().getDefiningOp() : origin))
    return Contents::Other;

  while (isa_and_present<zero::SumOp, zero::QuantizeOp, zero::CastOp, zero::MoveOp, zero::ShardOp>(
      origin))
    origin = origin->getOperand(0).getDefiningOp();

  bool isWeights = isa_and_present<zero::AllGatherOp, zero::UpdateOp, zero::LoadOp>(origin);
  return isWeights ? Contents::Gathered : Contents::Gradients;
}

Value Storage::reserve(Value value) {
  if (Value known = reserved.lookup(value))
    return known;

  MemRefType type = bufferTypeOf(value.getType());
  auto found = destinations.find(value);
  Value buffer;
  if (found == destinations.end()) {
    auto flat = dyn_cast<zero::FlatType>(value.getType());
    bool isOnHost =
        flat ? flat.getPlace() == zero::Place::Host : isa<zero::EvictedType>(value.getType());
    buffer = allocate(type, contentsOf(value), isOnHost);
  } else if (Destination destination = found->second; destination.whole) {
    buffer = view(reserve(destination.whole), destination.offset, type);
  } else {
    buffer = get(globals.lookup(destination.state));
  }
  return reserved[value] = buffer;
}

Value Storage::output(Value result) {
  Value reused = reusableOperand(result.getDefiningOp());
  Value buffer = reused ? of(reused) : reserve(result);
  return buffers[result] = buffer;
}

Value Storage::allocate(MemRefType type, Contents contents, bool host) {
  return AllocOp::create(b, type, contents, host, /*offset=*/IntegerAttr());
}

Value Storage::get(GlobalOp global) {
  // At the top, so that it dominates uses both inside and after a loop.
  Value &buffer = gets[global];
  if (!buffer) {
    OpBuilder builder = OpBuilder::atBlockBegin(&target);
    buffer = GetOp::create(builder, global.getLoc(), global.getType(), global.getName());
  }
  return buffer;
}

/// The buffer beneath, and the offset in it. `view` never stacks views, so one look is enough.
static std::pair<Value, int64_t> baseOf(Value buffer) {
  if (auto view = buffer.getDefiningOp<ViewOp>())
    return {view.getSource(), view.getOffset()};
  return {buffer, 0};
}

Value Storage::view(Value buffer, int64_t offset, MemRefType type) {
  if (offset == 0 && buffer.getType() == type)
    return buffer;

  auto [base, start] = baseOf(buffer);
  return ViewOp::create(b, type, base, start + offset);
}

Value Storage::bytes(Value buffer, int64_t offset, int64_t count) {
  return view(buffer, offset, MemRefType::get({count}, b.getI8Type()));
}

void Storage::copyUnlessInPlace(Value source, Value destination) {
  if (baseOf(source) != baseOf(destination))
    CopyOp::create(b, source, destination);
}
