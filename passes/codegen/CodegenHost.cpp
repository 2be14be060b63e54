// The pass that generates host kernels, and divides their rows into work items.

#include "passes/codegen/Index.h"
#include "passes/codegen/Mapping.h"
#include "passes/codegen/Passes.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace zerocc::codegen {

#define GEN_PASS_DEF_CODEGENHOST
#include "passes/codegen/Passes.h.inc"

namespace {

/// Rows are divided until there are this many work items, but not into parts of fewer columns.
constexpr int64_t kEnoughWorkItems = 128, kFewestColumns = 128;
constexpr unsigned kMostLanes = 64;

/// A work item takes one run of each loop along its row.
class RowPart : public Mapping {
public:
  RowPart(Value part, int64_t parts) : part(part), parts(parts) {}

  LoopBounds share(Builder &b, int64_t trips) override {
    auto startOf = [&](Value index) -> Value {
      Value scaled = arith::MulIOp::create(b, index, indexConstant(b, trips));
      return arith::DivUIOp::create(b, scaled, indexConstant(b, parts));
    };
    Value one = indexConstant(b, 1);
    return {startOf(part), startOf(arith::AddIOp::create(b, part, one)), one};
  }

private:
  Value part;
  int64_t parts;
};

int64_t partsOfRow(const KernelShape &shape, int64_t lanes) {
  if (shape.hasRowReduction())
    return 1;
  return std::clamp<int64_t>(shape.storeTrips() * lanes / kFewestColumns, 1,
                             llvm::divideCeil(kEnoughWorkItems, shape.rows()));
}

void generate(graph::KernelOp kernel, int64_t lanes) {
  KernelShape shape(kernel, {.lanes = lanes, .aligned = false});
  int64_t parts = partsOfRow(shape, lanes);

  Builder b(kernel.getLoc(), kernel);
  SmallVector<Type> arguments = bufferTypes(kernel);
  arguments.append(2, b.getIndexType());
  auto function = func::FuncOp::create(b, kernel.getSymName(), b.getFunctionType(arguments, {}));
  function->setAttr(kWorkItemsAttr, b.getI64IntegerAttr(shape.rows() * parts));
  b.setInsertionPointToEnd(function.addEntryBlock());
  Value partCount = indexConstant(b, parts);
  auto range = function.getArguments().take_back(2);
  auto items = scf::ForOp::create(b, range[0], range[1], indexConstant(b, 1));
  func::ReturnOp::create(b);

  b.setInsertionPointToStart(items.getBody());
  Value row = arith::DivUIOp::create(b, items.getInductionVar(), partCount);
  RowPart mapping(arith::RemUIOp::create(b, items.getInductionVar(), partCount), parts);
  emitRow(b, kernel, shape, function, row, mapping);
  tidy(function);
  kernel.erase();
}

struct CodegenHost : impl::CodegenHostBase<CodegenHost> {
  using Base::Base;

  void runOnOperation() override {
    if (!llvm::isPowerOf2_32(lanes) || lanes > kMostLanes) {
      emitError(getOperation().getLoc(), "'lanes' must be a power of two up to ") << kMostLanes;
      return signalPassFailure();
    }
    for (auto kernel : llvm::make_early_inc_range(getOperation().getOps<graph::KernelOp>())) {
      if (failed(checkLowerable(kernel)))
        return signalPassFailure();
      generate(kernel, lanes);
    }
  }
};

} // namespace
} // namespace zerocc::codegen
