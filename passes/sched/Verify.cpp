#include "kernels/Layout.h"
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

static LogicalResult verifyOp(Operation *op, DenseMap<zero::Place, int64_t> &arenaBytes) {
  if (streamOf(op) < 0 || streamOf(op) >= kStreamCount)
    return op->emitOpError("is on a stream that does not exist");
  if (isCommunication(op) && (op->hasAttr(kRankAttr) || streamOf(op) != kCollectiveStream))
    return op->emitOpError("must run on every rank and on stream ")
           << kCollectiveStream << ", or the ranks could deadlock";
  if (!isa<AllocOp, GlobalOp>(op))
    return success();
  BufferInfo info(op);
  if (!info.offset || *info.offset < 0 || *info.offset % kernels::kBufferAlignment != 0)
    return op->emitOpError("needs an aligned offset in the arena");
  int64_t &bytes = arenaBytes[info.place];
  bytes =
      std::max<int64_t>(bytes, llvm::alignTo(*info.offset + info.bytes, kernels::kBufferAlignment));
  return success();
}

static void refuse(ModuleOp module, int64_t need, int64_t limit) {
  InFlightDiagnostic error = emitError(module.getLoc())
                             << "the plan needs " << formatBytes(need)
                             << " a rank, and the limit is " << formatBytes(limit);
  if (auto memory = module->getAttrOfType<DictionaryAttr>(kMemoryAttr))
    for (NamedAttribute use : memory.getAs<DictionaryAttr>("peak"))
      error.attachNote() << "at the peak, " << use.getName().getValue() << " hold "
                         << formatBytes(cast<IntegerAttr>(use.getValue()).getInt());
}

namespace {

struct Verify : zerocc::impl::SchedVerifyBase<Verify> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    DenseMap<zero::Place, int64_t> arenaBytes;
    if (module.walk([&](Operation *op) -> WalkResult { return verifyOp(op, arenaBytes); })
            .wasInterrupted())
      return signalPassFailure();
    int64_t deviceBytes = arenaBytes[zero::Place::Device],
            hostBytes = arenaBytes[zero::Place::Host];
    if (hostMemoryLimit > 0 && hostBytes > hostMemoryLimit) {
      // A limit of 0 means none, so 1 stands for a host that is already full.
      std::string room = hostMemoryLimit == 1 ? "nothing" : formatBytes(hostMemoryLimit);
      emitError(module.getLoc()) << "the offloaded state needs " << formatBytes(hostBytes)
                                 << " of host memory a rank, and a rank has " << room
                                 << " left for it; use more nodes, or give 'offload_optimizer' and "
                                    "'offload_param' the device \"nvme\"";
      return signalPassFailure();
    }
    if (memoryLimit > 0 && deviceBytes > memoryLimit) {
      refuse(module, deviceBytes, memoryLimit);
      return signalPassFailure();
    }
    Accesses accesses(module);
    for (func::FuncOp entry : module.getOps<func::FuncOp>())
      if (failed(replay(entry, accesses)))
        return signalPassFailure();
    markAllAnalysesPreserved();
  }
};

} // namespace
