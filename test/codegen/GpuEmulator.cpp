#include "test/codegen/GpuEmulator.h"

#include "passes/codegen/Lowering.h"
#include "passes/codegen/Passes.h"
#include "runtime/base/Error.h"

#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "llvm/ADT/TypeSwitch.h"

#include <span>
#include <ucontext.h>

using namespace mlir;

namespace zerocc::codegen {
namespace {

constexpr size_t kWarp = 32, kStackBytes = 64 << 10;

struct Thread {
  enum class State { Running, AtShuffle, AtBarrier, Done } state;
  int64_t block, index;
  KernelFunction function;
  void *const *buffers;
  /// What it gives to a shuffle, the lane that it asks, and what it gets.
  float offered, received;
  int32_t laneMask;
  ucontext_t context, scheduler;
};

Thread *current = nullptr;

void suspend(Thread::State state) {
  current->state = state;
  swapcontext(&current->context, &current->scheduler);
}

void threadMain() {
  current->function(current->buffers, current->block, current->index);
  suspend(Thread::State::Done);
}

/// The state of threads that must all be in the same one.
Thread::State commonState(std::span<Thread> group) {
  for (const Thread &thread : group)
    if (thread.state != group.front().state)
      fail("thread {} of block {} has diverged", thread.index, thread.block);
  return group.front().state;
}

/// Runs a warp to its next barrier or its end.
void runWarp(std::span<Thread> warp) {
  while (true) {
    for (Thread &thread : warp) {
      current = &thread;
      swapcontext(&thread.scheduler, &thread.context);
    }
    if (commonState(warp) != Thread::State::AtShuffle)
      return;
    for (Thread &thread : warp)
      thread.received = warp[(thread.index % kWarp) ^ thread.laneMask].offered;
  }
}

/// Makes a host function of `kernel`, which takes its block and thread as its range of work items.
void convertToHost(gpu::GPUFuncOp kernel, ModuleOp code, func::FuncOp shuffle,
                   func::FuncOp barrier) {
  auto b = ImplicitLocOpBuilder::atBlockEnd(kernel.getLoc(), code.getBody());
  SmallVector<Type> types(kernel.getArgumentTypes());
  types.append(2, b.getIndexType());
  auto function = func::FuncOp::create(b, kernel.getName(), b.getFunctionType(types, {}));
  function->setAttr(kWorkItemsAttr, b.getI64IntegerAttr(0));
  auto inBody = ImplicitLocOpBuilder::atBlockEnd(b.getLoc(), function.addEntryBlock());
  auto ids = function.getArguments().take_back(2);

  SmallVector<Value> arguments(function.getArguments().drop_back(2));
  for (BlockArgument shared : kernel.getWorkgroupAttributions()) {
    auto type = MemRefType::get(cast<MemRefType>(shared.getType()).getShape(), b.getF32Type());
    std::string name = fmt::format("{}.{}", kernel.getName().str(), shared.getArgNumber());
    memref::GlobalOp::create(b, name, b.getStringAttr("private"), type, b.getUnitAttr(),
                             /*constant=*/false, /*alignment=*/nullptr);
    arguments.push_back(memref::GetGlobalOp::create(inBody, type, name));
  }

  IRRewriter rewriter(inBody);
  rewriter.mergeBlocks(&kernel.front(), &function.front(), arguments);
  function.walk([&](Operation *op) {
    rewriter.setInsertionPoint(op);
    llvm::TypeSwitch<Operation *>(op)
        .Case([&](gpu::BlockIdOp) { rewriter.replaceOp(op, ids[0]); })
        .Case([&](gpu::ThreadIdOp) { rewriter.replaceOp(op, ids[1]); })
        .Case([&](gpu::ReturnOp) { rewriter.replaceOpWithNewOp<func::ReturnOp>(op); })
        .Case([&](gpu::BarrierOp) { rewriter.replaceOpWithNewOp<func::CallOp>(op, barrier); })
        .Case([&](gpu::ShuffleOp exchange) {
          if (exchange.getMode() != gpu::ShuffleMode::XOR)
            return;
          auto call = func::CallOp::create(rewriter, op->getLoc(), shuffle,
                                           op->getOperands().take_front(2));
          rewriter.replaceAllUsesWith(exchange.getShuffleResult(), call.getResult(0));
          rewriter.eraseOp(op);
        });
  });
}

} // namespace

extern "C" float zeroccEmulateShuffle(float value, int32_t laneMask) {
  current->offered = value;
  current->laneMask = laneMask;
  suspend(Thread::State::AtShuffle);
  return current->received;
}

extern "C" void zeroccEmulateBarrier() { suspend(Thread::State::AtBarrier); }

GpuEmulator::GpuEmulator(ModuleOp kernels) {
  OwningOpRef<ModuleOp> generated = generateKernels(kernels, createCodegenGpu());
  OwningOpRef<ModuleOp> code = ModuleOp::create(kernels.getLoc());
  auto b = ImplicitLocOpBuilder::atBlockEnd(kernels.getLoc(), code->getBody());
  auto declare = [&](StringRef name, TypeRange inputs, TypeRange results) {
    auto function = func::FuncOp::create(b, name, b.getFunctionType(inputs, results));
    function.setPrivate();
    return function;
  };
  auto shuffle = declare("zeroccEmulateShuffle", {b.getF32Type(), b.getI32Type()}, b.getF32Type());
  auto barrier = declare("zeroccEmulateBarrier", {}, {});
  generated->walk([&](gpu::GPUFuncOp kernel) {
    blocks.push_back(kernel.getKnownGridSizeAttr()[0]);
    threads.push_back(kernel.getKnownBlockSizeAttr()[0]);
    convertToHost(kernel, *code, shuffle, barrier);
  });

  RewritePatternSet patterns(b.getContext());
  arith::populateExpandBFloat16Patterns(patterns);
  (void)applyPatternsGreedily(*code, std::move(patterns));
  HostObject object(Processor::named(""));
  object.addFunctions(*code);
  functions = loadKernels(object);
}

void GpuEmulator::launch(size_t kernel, void *const *buffers) const {
  std::vector<Thread> team(threads[kernel]);
  auto stacks = std::make_unique_for_overwrite<char[]>(team.size() * kStackBytes);
  for (int64_t block = 0; block < blocks[kernel]; ++block) {
    for (auto [index, thread] : llvm::enumerate(team)) {
      thread = {.block = block,
                .index = static_cast<int64_t>(index),
                .function = functions[kernel],
                .buffers = buffers};
      getcontext(&thread.context);
      thread.context.uc_stack = {.ss_sp = &stacks[index * kStackBytes], .ss_size = kStackBytes};
      makecontext(&thread.context, threadMain, 0);
    }
    do {
      for (size_t first = 0; first < team.size(); first += kWarp)
        runWarp(std::span(team).subspan(first, kWarp));
    } while (commonState(team) != Thread::State::Done);
  }
}

} // namespace zerocc::codegen
