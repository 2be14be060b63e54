#include "passes/sched/Storage.h"

#include "dialects/sched/Access.h"
#include "kernels/Layout.h"
#include "passes/Utilities.h"

using namespace mlir;
using namespace zerocc;
using namespace zerocc::sched;

MemRefType zerocc::bufferTypeOf(Type type) {
  if (auto flat = dyn_cast<zero::FlatType>(type)) {
    if (!flat.isQuantized())
      return MemRefType::get({flat.getLocalElements()}, flat.getElementType());
    return MemRefType::get(
        {flat.getLocalElements() / kernels::kBlockElements,
         (flat.getElementType().isInteger(8) ? kernels::kQ8 : kernels::kQ4).blockBytes()},
        IntegerType::get(type.getContext(), 8));
  }
  if (auto owned = dyn_cast<zero::OwnedType>(type))
    type = owned.getTensor();
  auto tensor = cast<ShapedType>(type);
  return MemRefType::get(tensor.getShape(), tensor.getElementType());
}

Value zerocc::aliasedOperand(Operation *op) {
  if (isa<graph::ReshapeOp>(op))
    return op->getOperand(0);
  if (isa<zero::AllGatherOp, zero::ReduceScatterOp, zero::AllReduceOp, zero::AllToAllOp,
          zero::ShardOp>(op)) {
    Value source = op->getOperand(0);
    bool alone =
        zero::flatTypeOf(source).groupChangedIn(zero::flatTypeOf(op->getResult(0))).size == 1;
    return alone ? source : Value();
  }
  auto sum = dyn_cast<zero::SumOp>(op);
  if (sum && !sum.getTotal() && sum.getTerm().hasOneUse() &&
      !sum.getTerm().getDefiningOp<zero::LoadOp>() &&
      bufferTypeOf(sum.getTerm().getType()) == bufferTypeOf(sum.getType()))
    return sum.getTerm();
  return {};
}

Value zerocc::reusableOperand(Operation *op) {
  if (auto sum = dyn_cast<zero::SumOp>(op)) {
    Value total = sum.getTotal();
    bool reusable = total && total.hasOneUse() && total.getType() == sum.getType() &&
                    !total.getDefiningOp<zero::LoadOp>();
    return reusable ? total : Value();
  }
  auto call = dyn_cast<graph::LibraryCall>(op);
  Value operand = call ? call.getInPlaceInput() : Value();
  Operation *producer = operand ? operand.getDefiningOp() : nullptr;
  bool reusable = producer && operand.hasOneUse() && producer->getBlock() == op->getBlock() &&
                  operand.getType() == op->getResult(0).getType() &&
                  (isCompute(producer) || isa<arith::ConstantOp>(producer));
  return reusable ? operand : Value();
}

SmallVector<int64_t> zerocc::partOffsets(Operation *op) {
  SmallVector<int64_t> offsets;
  if (auto pack = dyn_cast<zero::PackOp>(op)) {
    for (int64_t offset : pack.getOffsets())
      offsets.push_back(offset * pack.getType().getElementType().getIntOrFloatBitWidth() / 8);
  } else if (isRowConcat(op)) {
    int64_t end = 0;
    for (Value part : op->getOperands())
      offsets.push_back(std::exchange(end, end + bytesOf(part)));
  }
  return offsets;
}

GlobalOp Globals::declare(StringRef name, MemRefType type) {
  if (GlobalOp known = lookup(name))
    return known;
  auto module = cast<ModuleOp>(symbols.getOp());
  OpBuilder builder(module.getContext());
  auto global = GlobalOp::create(builder, module.getLoc(), name, Contents::Other, type, {},
                                 /*derived=*/false, /*host=*/false, IntegerAttr());
  symbols.insert(global, module.getBody()->begin());
  return global;
}

GlobalOp Globals::constant(ElementsAttr data) {
  GlobalOp &global = constants[data];
  if (!global) {
    global = declare("constant." + std::to_string(constants.size()), bufferTypeOf(data.getType()));
    global.setDataAttr(data);
  }
  return global;
}

Storage::Storage(func::FuncOp entry, Block &target, ImplicitLocOpBuilder &b, Globals &globals)
    : target(target), b(b), globals(globals) {
  entry.walk([&](Block *block) { findDestinations(*block); });
}

void Storage::findDestinations(Block &block) {
  auto direct = [&](Value value, Destination destination) {
    if (value.getParentBlock() == &block)
      destinations.try_emplace(value, destination);
  };
  for (Operation &op : llvm::reverse(block)) {
    if (auto store = dyn_cast<zero::StoreOp>(op))
      direct(store.getValue(), {.state = store.getState()});
    for (auto [offset, part] : llvm::zip_first(partOffsets(&op), op.getOperands()))
      direct(part, {op.getResult(0), offset});
    Value same = aliasedOperand(&op) ? aliasedOperand(&op) : reusableOperand(&op);
    if (same && destinations.contains(op.getResult(0)))
      direct(same, {op.getResult(0)});
  }
}

static Contents contentsOf(Value value) {
  Operation *op = value.getDefiningOp();
  while (isa_and_present<zero::SumOp, zero::QuantizeOp, zero::MoveOp, zero::ShardOp>(op))
    op = op->getOperand(0).getDefiningOp();
  if (isa_and_present<zero::AllGatherOp, zero::UpdateOp, zero::LoadOp>(op))
    return Contents::Gathered;
  return isa<zero::FlatType>(value.getType()) ? Contents::Gradients : Contents::Activations;
}

Value Storage::reserve(Value value) {
  if (Value known = reserved.lookup(value))
    return known;
  MemRefType type = bufferTypeOf(value.getType());
  auto found = destinations.find(value);
  Value buffer;
  auto flat = dyn_cast<zero::FlatType>(value.getType());
  if (found == destinations.end())
    buffer = allocate(type, contentsOf(value), flat && flat.getPlace() == zero::Place::Host);
  else if (Destination destination = found->second; destination.whole)
    buffer = view(reserve(destination.whole), destination.offset, type);
  else
    buffer = get(globals.lookup(destination.state));
  return reserved[value] = buffer;
}

Value Storage::output(Value result) {
  Value reused = reusableOperand(result.getDefiningOp());
  Value buffer = reused ? of(reused) : reserve(result);
  return buffers[result] = buffer;
}

Value Storage::allocate(MemRefType type, Contents contents, bool host) {
  return AllocOp::create(b, type, contents, host, IntegerAttr());
}

Value Storage::get(GlobalOp global) {
  Value &buffer = gets[global];
  if (!buffer) {
    OpBuilder builder = OpBuilder::atBlockBegin(&target);
    buffer = GetOp::create(builder, global.getLoc(), global.getType(), global.getName());
  }
  return buffer;
}

static std::pair<Value, int64_t> baseOf(Value buffer) {
  auto view = buffer.getDefiningOp<ViewOp>();
  return view ? std::pair<Value, int64_t>(view.getSource(), view.getOffset())
              : std::pair(buffer, 0L);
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
