// The pass that generates GPU kernels, and shares their rows among threads and warps.

#include "passes/codegen/Index.h"
#include "passes/codegen/Mapping.h"
#include "passes/codegen/Passes.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/StringExtras.h"

#include <limits>

using namespace mlir;

namespace zerocc::codegen {

#define GEN_PASS_DEF_CODEGENGPU
#include "passes/codegen/Passes.h.inc"

namespace {

constexpr int32_t kWarp = 32;
constexpr int64_t kAccessBits = 128;
/// The threads of a block that holds several rows.
constexpr int64_t kSharedBlock = 128;
/// A larger block would leave each thread fewer than 128 registers.
constexpr int64_t kLargestBlock = 512;
/// A reduced row gets more threads once each would take more vectors than this.
constexpr int64_t kTripsPerThread = 4;
/// With fewer threads than this, a GPU is mostly idle while each walks down a long column.
constexpr int64_t kFewThreads = 16384, kLongColumn = 64;

/// A butterfly of commutative ops, which leaves the same bits in every lane.
Value combineInWarp(Builder &b, graph::Reduction kind, Value total) {
  for (int32_t distance = kWarp / 2; distance > 0; distance /= 2) {
    Value other =
        gpu::ShuffleOp::create(b, total, distance, kWarp, gpu::ShuffleMode::XOR).getResult(0);
    total = kind == graph::Reduction::Max ? arith::MaximumFOp::create(b, total, other)
                                          : accumulate(b, kind, total, other);
  }
  return total;
}

/// The threads of one row. Neighbours take neighbouring vectors, so their accesses coalesce.
class RowThreads : public Mapping {
public:
  RowThreads(gpu::GPUFuncOp function, Value thread, int64_t threads)
      : function(function), thread(thread), threads(threads) {}

  LoopBounds share(Builder &b, int64_t trips) override {
    return {thread, indexConstant(b, trips), indexConstant(b, threads)};
  }

  bool sharesReductions() const override { return true; }
  bool convertsToBf16() const override { return true; }

  void combine(Builder &b, ArrayRef<graph::ReduceOp> reductions,
               MutableArrayRef<Value> totals) override {
    auto kinds = llvm::map_to_vector(reductions, [](graph::ReduceOp op) { return op.getKind(); });
    for (auto [kind, total] : llvm::zip_equal(kinds, totals))
      total = combineInWarp(b, kind, total);
    if (threads > kWarp)
      combineWarps(b, kinds, totals);
  }

private:
  /// Each reduction has shared memory of its own, so one barrier is enough.
  void combineWarps(Builder &b, ArrayRef<graph::Reduction> kinds, MutableArrayRef<Value> totals) {
    int64_t warps = threads / kWarp;
    auto type =
        MemRefType::get({warps}, b.getF32Type(), MemRefLayoutAttrInterface(),
                        gpu::AddressSpaceAttr::get(b.getContext(), gpu::AddressSpace::Workgroup));
    auto slots = llvm::map_to_vector(
        totals, [&](Value) -> Value { return function.addWorkgroupAttribution(type, b.getLoc()); });

    Value warpSize = indexConstant(b, kWarp), zero = indexConstant(b, 0);
    Value warp = arith::DivUIOp::create(b, thread, warpSize);
    Value lane = arith::RemUIOp::create(b, thread, warpSize);
    auto leader =
        scf::IfOp::create(b, arith::CmpIOp::create(b, arith::CmpIPredicate::eq, lane, zero));
    Builder inLeader(b.getLoc(), leader.thenYield());
    for (auto [total, slot] : llvm::zip_equal(totals, slots))
      memref::StoreOp::create(inLeader, total, slot, warp);
    gpu::BarrierOp::create(b);

    auto partials = VectorType::get({warps}, b.getF32Type());
    for (auto [kind, total, slot] : llvm::zip_equal(kinds, totals, slots))
      total = reduceLanes(b, kind, vector::LoadOp::create(b, partials, slot, zero));
  }

  gpu::GPUFuncOp function;
  Value thread;
  int64_t threads;
};

/// A warp in place of each thread of a row. Its lanes share the reductions down the columns, and
/// all compute and store the same results.
class RowWarps : public RowThreads {
public:
  RowWarps(gpu::GPUFuncOp function, Value warp, int64_t warps, Value lane)
      : RowThreads(function, warp, warps), lane(lane) {}

  std::optional<LoopBounds> shareColumns(Builder &b, int64_t trips) override {
    return LoopBounds{lane, indexConstant(b, trips), indexConstant(b, kWarp)};
  }

  Value combineColumns(Builder &b, graph::Reduction kind, Value totals) override {
    auto type = dyn_cast<VectorType>(totals.getType());
    if (!type)
      return combineInWarp(b, kind, totals);
    auto combined = llvm::map_to_vector(llvm::seq(type.getNumElements()), [&](int64_t column) {
      return combineInWarp(b, kind, vector::ExtractOp::create(b, totals, column));
    });
    return vector::FromElementsOp::create(b, type, combined);
  }

private:
  Value lane;
};

/// Enough lanes to fill an access to the buffer of the narrowest type.
int64_t lanesFor(ArrayRef<Type> buffers) {
  int64_t lanes = 1;
  for (Type buffer : buffers)
    lanes =
        std::max<int64_t>(lanes, kAccessBits / cast<MemRefType>(buffer).getElementTypeBitWidth());
  return lanes;
}

/// Starting a thread costs as much as its one store, so rows that may be skipped get few.
int64_t threadsOfRow(const KernelShape &shape, bool skipsRows) {
  if (!shape.hasRowReduction())
    return skipsRows ? std::min<int64_t>(shape.storeTrips(), kWarp) : shape.storeTrips();
  int64_t trips = std::max(shape.storeTrips(), shape.reductionTrips());
  return std::clamp<int64_t>(llvm::PowerOf2Ceil(llvm::divideCeil(trips, kTripsPerThread)), kWarp,
                             kLargestBlock);
}

/// A row as long as a vocabulary leaves the memory idle unless each thread has several loads in
/// flight. LLVM does not unroll these loops unasked, because each thread starts elsewhere.
void unrollLongLoops(gpu::GPUFuncOp function) {
  constexpr int64_t kLongLoop = 16, kUnroll = 4;
  MLIRContext *context = function.getContext();
  OpBuilder b(context);
  auto unroll =
      LLVM::LoopUnrollAttr::get(context, {}, b.getI32IntegerAttr(kUnroll), {}, {}, {}, {}, {});
  function.walk([&](scf::ForOp loop) {
    auto end = getConstantIntValue(loop.getUpperBound()),
         step = getConstantIntValue(loop.getStep());
    if (!end || !step || *step <= kWarp || *end / *step < kLongLoop)
      return;
    loop->setAttr("loop_annotation",
                  LLVM::LoopAnnotationAttr::get(context, {}, {}, {}, unroll, {}, {}, {}, {}, {}, {},
                                                {}, {}, {}, {}, {}));
    // Otherwise ptxas spills a few registers to fit another block on a multiprocessor.
    function->setAttr("nvvm.minctasm", b.getI32IntegerAttr(1));
  });
}

bool isIdentifier(StringRef name) {
  return !name.empty() && llvm::isAlpha(name.front()) &&
         llvm::all_of(name, [](char c) { return llvm::isAlnum(c) || c == '_'; });
}

LogicalResult generate(graph::KernelOp kernel, gpu::GPUModuleOp parent) {
  if (!isIdentifier(kernel.getSymName()))
    return kernel.emitOpError("needs a name that starts with a letter and is a C identifier");
  SmallVector<Type> buffers = bufferTypes(kernel);
  KernelShape shape(kernel, {.lanes = lanesFor(buffers), .aligned = true});
  int64_t rowThreads = threadsOfRow(shape, kernel.getExpectedRows() > 0),
          allThreads = shape.rows() * rowThreads;
  bool splitsColumns =
      !shape.hasRowReduction() && allThreads < kFewThreads && shape.columnTrips() >= kLongColumn;
  if (splitsColumns)
    allThreads *= kWarp;
  int64_t threads = shape.hasRowReduction() && rowThreads > kWarp ? rowThreads : kSharedBlock;
  int64_t blocks = llvm::divideCeil(allThreads, threads);
  if (blocks > std::numeric_limits<int32_t>::max())
    return kernel.emitOpError("needs more blocks than a grid holds; use a smaller micro-batch");

  auto b = Builder::atBlockEnd(kernel.getLoc(), parent.getBody());
  auto function = gpu::GPUFuncOp::create(b, kernel.getSymName(), b.getFunctionType(buffers, {}));
  function->setAttr(gpu::GPUDialect::getKernelFuncAttrName(), b.getUnitAttr());
  function.setKnownGridSizeAttr(b.getDenseI32ArrayAttr({static_cast<int32_t>(blocks), 1, 1}));
  function.setKnownBlockSizeAttr(b.getDenseI32ArrayAttr({static_cast<int32_t>(threads), 1, 1}));
  b.setInsertionPointToEnd(&function.front());
  Value block = gpu::BlockIdOp::create(b, gpu::Dimension::x);
  Value blockStart = arith::MulIOp::create(b, block, indexConstant(b, threads));
  Value id = arith::AddIOp::create(b, blockStart, gpu::ThreadIdOp::create(b, gpu::Dimension::x));
  // Spare threads are whole warps if there are shuffles, and there are none if there are barriers.
  auto inRange = scf::IfOp::create(
      b, arith::CmpIOp::create(b, arith::CmpIPredicate::ult, id, indexConstant(b, allThreads)));
  gpu::ReturnOp::create(b);

  b.setInsertionPointToStart(inRange.thenBlock());
  auto divide = [&](Value index, int64_t count) {
    Value divisor = indexConstant(b, count), quotient = arith::DivUIOp::create(b, index, divisor);
    return std::pair<Value, Value>(quotient, arith::RemUIOp::create(b, index, divisor));
  };
  if (splitsColumns) {
    auto [warp, lane] = divide(id, kWarp);
    auto [row, warpInRow] = divide(warp, rowThreads);
    RowWarps mapping(function, warpInRow, rowThreads, lane);
    emitRow(b, kernel, shape, function, row, mapping);
  } else {
    auto [row, thread] = divide(id, rowThreads);
    RowThreads mapping(function, thread, rowThreads);
    emitRow(b, kernel, shape, function, row, mapping);
  }
  tidy(function);
  unrollLongLoops(function);
  kernel.erase();
  return success();
}

struct CodegenGpu : impl::CodegenGpuBase<CodegenGpu> {
  void getDependentDialects(DialectRegistry &registry) const override {
    Base::getDependentDialects(registry);
    registry.insert<LLVM::LLVMDialect>();
  }

  void runOnOperation() override {
    ModuleOp module = getOperation();
    auto b = Builder::atBlockEnd(module.getLoc(), module.getBody());
    auto parent = gpu::GPUModuleOp::create(b, "kernels");
    for (auto kernel : llvm::make_early_inc_range(module.getOps<graph::KernelOp>()))
      if (failed(checkLowerable(kernel)) || failed(generate(kernel, parent)))
        return signalPassFailure();
  }
};

} // namespace
} // namespace zerocc::codegen
