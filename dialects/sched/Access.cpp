// Finds the bytes that a command touches from its declared memory effects.

#include "dialects/sched/Access.h"

#include "kernels/Layout.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace zerocc;
using namespace zerocc::sched;

int64_t sched::bytesOf(ShapedType type) {
  return zero::bytesFor(type.getElementType(), type.getNumElements());
}

bool sched::conflict(ArrayRef<Access> first, ArrayRef<Access> second) {
  for (const Access &one : first)
    for (const Access &other : second)
      if ((one.writes || other.writes) && one.extent.overlaps(other.extent))
        return true;
  return false;
}

Extent Accesses::extentOf(Value value) const {
  int64_t begin = 0, bytes = bytesOf(value);
  while (auto view = value.getDefiningOp<ViewOp>()) {
    begin += view.getOffset();
    value = view.getSource();
  }

  Operation *buffer = value.getDefiningOp();
  if (auto get = dyn_cast_if_present<GetOp>(buffer))
    buffer = symbols.lookup(get.getGlobalAttr().getAttr());
  return {buffer, begin, begin + bytes};
}

zero::Place Accesses::placeOf(Value value) const {
  return BufferInfo(extentOf(value).buffer).place;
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

zero::Place Accesses::furthestPlace(Operation *command) const {
  zero::Place furthest = zero::Place::Device;
  for (Value buffer : command->getOperands())
    furthest = std::max(furthest, placeOf(buffer));
  return furthest;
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

int64_t BufferInfo::alignedBytes() const { return llvm::alignTo(bytes, kernels::kBufferAlignment); }
