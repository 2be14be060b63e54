// `sched-verify`: proves that a schedule fits, and cannot race or deadlock.

#include "kernels/Layout.h"
#include "passes/Costs.h"
#include "passes/OptionTable.h"
#include "passes/Passes.h"
#include "passes/sched/Replay.h"
#include "runtime/base/Format.h"

namespace zerocc {
#define GEN_PASS_DEF_SCHEDVERIFY
#include "passes/Passes.h.inc"
} // namespace zerocc

using namespace mlir;
using namespace zerocc;
using namespace zerocc::sched;

using ArenaBytes = DenseMap<zero::Place, int64_t>;

/// Checks what needs no replay, and finds how far the buffers reach in each arena.
static LogicalResult verifyOp(Operation *op, ArenaBytes &arenas) {
  if (isa<AwaitOp>(op))
    return op->emitOpError("must become a wait for an event; run --sched-streams first");
  if (isCommunication(op) && (kRankAttr.isOn(op) || streamOf(op) != Stream::Collectives))
    return op->emitOpError(
        "must run on every rank and on the stream 'collectives', or the ranks could deadlock");
  if (!isa<AllocOp, GlobalOp>(op))
    return success();

  BufferInfo info(op);
  if (!info.offset || *info.offset < 0 || *info.offset % kernels::kBufferAlignment != 0)
    return op->emitOpError("needs an aligned offset in the arena");
  arenas[info.place] = std::max(arenas[info.place], *info.offset + info.alignedBytes());
  return success();
}

static LogicalResult verifyHostFits(ModuleOp module, int64_t need, int64_t room) {
  if (need <= room)
    return success();
  return emitError(module.getLoc())
         << "what is offloaded needs " << formatBytes(need)
         << " of host memory a rank, and a rank has " << (room == 0 ? "nothing" : formatBytes(room))
         << " left for it; use more nodes, or give 'offload_optimizer' and 'offload_param' the "
            "device \"nvme\"";
}

static LogicalResult verifyDeviceFits(ModuleOp module, int64_t need, int64_t limit) {
  if (need <= limit)
    return success();

  InFlightDiagnostic error = emitError(module.getLoc())
                             << "the plan needs " << formatBytes(need)
                             << " a rank, and the limit is " << formatBytes(limit);
  if (MemoryAttr memory = kMemoryAttr.get(module))
    for (NamedAttribute use : memory.getPeak())
      error.attachNote() << "at the peak, " << use.getName().getValue() << " hold "
                         << formatBytes(cast<IntegerAttr>(use.getValue()).getInt());
  return error;
}

namespace {

struct Verify : ConfiguredPass<zerocc::impl::SchedVerifyBase<Verify>> {
  explicit Verify(const StepOptions &options = {})
      : ConfiguredPass(options, {"memory-limit", "host-memory-limit"}) {}

  void runOnOperation() override {
    if (failed(verify(getOperation())))
      return signalPassFailure();
    markAllAnalysesPreserved();
  }

  LogicalResult verify(ModuleOp module) const {
    ArenaBytes arenas;
    if (module.walk([&](Operation *op) -> WalkResult { return verifyOp(op, arenas); })
            .wasInterrupted())
      return failure();

    int64_t device = arenas[zero::Place::Device], host = arenas[zero::Place::Host];
    if (failed(verifyHostFits(module, host, roomOnHost(module, options.hostMemoryLimit, device))) ||
        failed(verifyDeviceFits(module, device, options.memoryLimit)))
      return failure();

    Accesses accesses(module);
    for (func::FuncOp entry : module.getOps<func::FuncOp>())
      if (failed(replay(entry, accesses)))
        return failure();
    return success();
  }
};

} // namespace

std::unique_ptr<Pass> zerocc::createSchedVerify(const StepOptions &options) {
  return std::make_unique<Verify>(options);
}
