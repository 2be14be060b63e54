#include "dialects/sched/Access.h"

#include "kernels/Layout.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace zerocc;
using namespace zerocc::sched;

int64_t zerocc::sched::bytesOf(ShapedType type) {
  return type.getNumElements() * (type.getElementTypeBitWidth() / 8);
}

int64_t sched::quantizedBits(MemRefType type) {
  if (type.getRank() != 2 || !type.getElementType().isInteger(8))
    return 0;
  return type.getDimSize(1) == kernels::kQ8.blockBytes() ? 8 : 4;
}

int64_t sched::elementsOf(Value buffer) {
  auto type = cast<MemRefType>(buffer.getType());
  return quantizedBits(type) ? type.getDimSize(0) * kernels::kBlockElements : type.getNumElements();
}

zero::Place Accesses::furthestPlace(Operation *command) const {
  zero::Place furthest = zero::Place::Device;
  for (Value buffer : command->getOperands())
    furthest = std::max(furthest, BufferInfo(extentOf(buffer).buffer).place);
  return furthest;
}

Extent Accesses::extentOf(Value value) const {
  int64_t begin = 0, bytes = bytesOf(value);
  while (auto view = value.getDefiningOp<ViewOp>()) {
    begin += view.getOffset();
    value = view.getSource();
  }
  Operation *buffer = value.getDefiningOp();
  if (auto get = dyn_cast<GetOp>(buffer))
    buffer = symbols.lookup(get.getGlobalAttr().getAttr());
  return {buffer, begin, begin + bytes};
}

SmallVector<Access> Accesses::of(Operation *command) const {
  SmallVector<MemoryEffects::EffectInstance> effects;
  cast<MemoryEffectOpInterface>(command).getEffects(effects);
  SmallVector<Access> accesses;
  for (bool writes : {false, true})
    for (const MemoryEffects::EffectInstance &effect : effects)
      if (effect.getValue() && isa<MemoryEffects::Write>(effect.getEffect()) == writes)
        accesses.push_back({extentOf(effect.getValue()), writes});
  return accesses;
}

BufferInfo::BufferInfo(Operation *buffer) {
  TypeSwitch<Operation *>(buffer).Case<AllocOp, GlobalOp>([&](auto op) {
    bytes = bytesOf(cast<ShapedType>(op.getType()));
    contents = op.getContents();
    place = op.getHost() ? zero::Place::Host : zero::Place::Device;
    offset = op.getOffset();
  });
  if (auto global = dyn_cast<GlobalOp>(buffer); global && global.getDisk())
    place = zero::Place::Disk;
}
