// `sched-place`: gives every buffer an offset in its arena.

#include "dialects/sched/Access.h"
#include "passes/Passes.h"
#include "passes/sched/Liveness.h"

#include <map>

namespace zerocc {
#define GEN_PASS_DEF_SCHEDPLACE
#include "passes/Passes.h.inc"
} // namespace zerocc

using namespace mlir;
using namespace zerocc;
using namespace zerocc::sched;

namespace {

struct Arena {
  /// Its size; the most of it that is alive at once; and what holds that.
  int64_t bytes = 0, peakBytes = 0;
  std::map<Contents, int64_t> atPeak;
};

void placeGlobals(ModuleOp module, zero::Place place, Arena &arena) {
  // Constants come first and together, so that the plan holds them as one image.
  for (bool constants : {true, false}) {
    for (GlobalOp global : module.getOps<GlobalOp>()) {
      BufferInfo info(global);
      if (info.place != place || global.getData().has_value() != constants)
        continue;

      global.setOffset(arena.bytes);
      arena.bytes += info.alignedBytes();
      arena.atPeak[info.contents] += info.alignedBytes();
    }
  }
}

void placeTemporaries(const Liveness &liveness, zero::Place where, Arena &arena) {
  SmallVector<AllocOp> buffers;
  std::vector<Lifetime> lifetimes;
  for (auto [buffer, lifetime] : liveness.lifetimes) {
    if (BufferInfo(buffer).place == where) {
      buffers.push_back(cast<AllocOp>(buffer));
      lifetimes.push_back(lifetime);
    }
  }

  Placement placement = place(lifetimes);
  for (auto [buffer, lifetime, offset] : llvm::zip_equal(buffers, lifetimes, placement.offsets)) {
    buffer.setOffset(arena.bytes + offset);
    if (lifetime.first <= placement.peakTime && placement.peakTime <= lifetime.last)
      arena.atPeak[buffer.getContents()] += lifetime.bytes;
  }

  arena.peakBytes = arena.bytes + placement.peakBytes;
  arena.bytes += placement.bytes;
}

Arena layOut(ModuleOp module, const Liveness &liveness, zero::Place place) {
  Arena arena;
  placeGlobals(module, place, arena);
  placeTemporaries(liveness, place, arena);
  return arena;
}

/// Notes on each command of `@step` what is alive on the device while it runs.
void recordLiveBytes(ModuleOp module, const Liveness &liveness) {
  using BytesByContents = std::array<int64_t, kContentsCount>;
  std::map<int64_t, BytesByContents> changes;
  auto change = [&](Operation *buffer, int64_t time, int sign) {
    if (BufferInfo info(buffer); info.place == zero::Place::Device)
      changes[time][llvm::to_underlying(info.contents)] += sign * info.alignedBytes();
  };

  for (GlobalOp global : module.getOps<GlobalOp>())
    change(global, 0, +1);
  for (auto [buffer, lifetime] : liveness.lifetimes) {
    change(buffer, lifetime.first, +1);
    change(buffer, lifetime.last + 1, -1);
  }

  BytesByContents live{};
  auto next = changes.begin();
  for (auto [command, time] : liveness.commandTimes) {
    for (; next != changes.end() && next->first <= time; ++next)
      std::ranges::transform(live, next->second, live.begin(), std::plus());

    if (command->getParentOfType<func::FuncOp>().getName() == zero::kStepEntry)
      kLiveAttr.set(command, Builder(module).getDenseI64ArrayAttr(live));
  }
}

struct Place : zerocc::impl::SchedPlaceBase<Place> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    Liveness liveness(module);
    Arena device = layOut(module, liveness, zero::Place::Device);
    Arena host = layOut(module, liveness, zero::Place::Host);
    Arena disk = layOut(module, liveness, zero::Place::Disk);
    if (liveBytes)
      recordLiveBytes(module, liveness);

    Builder b(module);
    NamedAttrList peak;
    for (auto [contents, bytes] : device.atPeak)
      peak.set(stringifyContents(contents), b.getI64IntegerAttr(bytes));
    kMemoryAttr.set(module, b.getAttr<MemoryAttr>(device.bytes, host.bytes, disk.bytes,
                                                  device.peakBytes, b.getDictionaryAttr(peak)));
  }
};

} // namespace
