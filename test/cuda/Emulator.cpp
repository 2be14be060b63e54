#include "test/cuda/Emulator.h"

#include "kernels/cuda/Simt.h"

#include <array>
#include <span>
#include <stdexcept>
#include <ucontext.h>

/// After a failure, GPU resources are deliberately left to the process's exit.
extern "C" const char *__asan_default_options() { return "detect_leaks=0"; } // NOLINT

namespace zerocc::kernels::cuda {
namespace {

/// Where a fiber or the scheduler goes on from.
struct Context {
  ucontext_t full;
  std::array<void *, 5> brief;
  bool isBrief = false;
};

#ifdef __x86_64__

// swapcontext makes a system call, and a product on tensor cores takes 64 switches.
[[noreturn, gnu::noinline]] void resume(Context &context) {
  if (context.isBrief)
    __builtin_longjmp(context.brief.data(), 1);

  ucontext_t unused;
  swapcontext(&unused, &context.full); // unlike setcontext, AddressSanitizer sees the new stack
  __builtin_unreachable();
}

[[gnu::noinline]] void switchContext(Context &from, Context &to) {
  from.isBrief = true;
  if (__builtin_setjmp(from.brief.data()) == 0)
    resume(to);
}

#else

void switchContext(Context &from, Context &to) { swapcontext(&from.full, &to.full); }

#endif

enum class Stop { WarpExchange, BlockBarrier, End };

struct PendingCopy {
  void *to;
  const void *from; // null for zeros
  int bytes;
  int64_t batch;
};

struct Fiber {
  Context context;
  Stop stop;
  uint64_t offer;
  WarpInstruction instruction;
  void *operands;
  std::vector<PendingCopy> copies;
  int64_t openBatch = 0;
  std::array<std::byte, size_t{64} << 10> stack;
};

struct Grid {
  EmulatedEntry entry;
  void **parameters;
  int blocks, threads;
  Order order;
  std::vector<std::byte> shared;

  int block = 0, thread = 0;
  Context scheduler = {};
  std::array<uint64_t, kWarpThreads> warpOffers = {}; // from the running warp's last exchange
  bool blockVote = false;                             // from the last barrier

  int ordered(int index, int count) const {
    return order == Order::Ascending ? index : count - 1 - index;
  }
};

std::array<Fiber, kBlockThreads> fibers;
Grid grid;

void stopAt(Stop stop, uint64_t offer, WarpInstruction instruction = nullptr) {
  Fiber &fiber = fibers[grid.thread];
  fiber.stop = stop;
  fiber.offer = offer;
  fiber.instruction = instruction;
  switchContext(fiber.context, grid.scheduler);
}

void runFiber() {
  while (true) { // once for each block
    grid.entry(grid.parameters);
    stopAt(Stop::End, 0);
  }
}

Stop commonStop(std::span<const Fiber> group) {
  for (const Fiber &fiber : group)
    if (fiber.stop != group.front().stop || fiber.instruction != group.front().instruction)
      throw std::logic_error("threads disagree on a barrier or a shuffle");
  return group.front().stop;
}

void runWarpToBarrier(int warp) {
  int first = warp * kWarpThreads, lanes = std::min(kWarpThreads, grid.threads - first);
  while (true) {
    for (int lane = 0; lane < lanes; ++lane) {
      grid.thread = first + grid.ordered(lane, lanes);
      switchContext(grid.scheduler, fibers[grid.thread].context);
    }
    if (commonStop(std::span(fibers).subspan(first, lanes)) != Stop::WarpExchange)
      return;
    if (lanes < kWarpThreads)
      throw std::logic_error("a shuffle needs a whole warp");

    std::array<void *, kWarpThreads> operands = {};
    for (int lane = 0; lane < lanes; ++lane) {
      grid.warpOffers[lane] = fibers[first + lane].offer;
      operands[lane] = fibers[first + lane].operands;
    }
    if (WarpInstruction instruction = fibers[first].instruction)
      instruction(operands);
  }
}

void runBlock() {
  std::ranges::fill(grid.shared, std::byte{0xff});
  auto block = std::span(fibers).first(grid.threads);
  auto warps = static_cast<int>(ceilDiv(grid.threads, kWarpThreads));
  do {
    for (int warp = 0; warp < warps; ++warp)
      runWarpToBarrier(grid.ordered(warp, warps));
    grid.blockVote = std::ranges::any_of(block, &Fiber::offer);
  } while (commonStop(block) != Stop::End);

  if (std::ranges::any_of(block, [](const Fiber &fiber) { return !fiber.copies.empty(); }))
    throw std::logic_error("a block ends before its copies do");
}

} // namespace

void emulate(const void *entry, int blocks, int threads, void **parameters, size_t sharedBytes,
             Order order) {
  grid = {reinterpret_cast<EmulatedEntry>(const_cast<void *>(entry)),
          parameters,
          blocks,
          threads,
          order,
          std::vector<std::byte>(sharedBytes)};
  for (int thread = 0; thread < threads; ++thread) {
    Fiber &fiber = fibers.at(thread);
    fiber.copies.clear();
    fiber.context.isBrief = false;

    ucontext_t &start = fiber.context.full;
    getcontext(&start);
    start.uc_stack = {.ss_sp = fiber.stack.data(), .ss_size = fiber.stack.size()};
    makecontext(&start, runFiber, 0);
  }
  for (int block = 0; block < blocks; ++block) {
    grid.block = grid.ordered(block, blocks);
    runBlock();
  }
}

int threadIndex() { return grid.thread; }
int blockIndex() { return grid.block; }
int blockCount() { return grid.blocks; }
void *sharedMemory() { return grid.shared.data(); }

void syncBlock() { stopAt(Stop::BlockBarrier, 0); }

bool anyInBlock(bool vote) {
  stopAt(Stop::BlockBarrier, vote);
  return grid.blockVote;
}

uint64_t shuffleBits(uint64_t bits, int lane) {
  stopAt(Stop::WarpExchange, bits);
  return grid.warpOffers[lane];
}

uint32_t ballot(bool vote) {
  stopAt(Stop::WarpExchange, vote);
  uint32_t votes = 0;
  for (int lane = 0; lane < kWarpThreads; ++lane)
    votes |= static_cast<uint32_t>(grid.warpOffers[lane]) << lane;
  return votes;
}

void executeAsWarp(WarpInstruction instruction, void *operands) {
  fibers[grid.thread].operands = operands;
  stopAt(Stop::WarpExchange, 0, instruction);
}

void startCopyOf(int bytes, void *shared, const void *global, bool exists) {
  if ((reinterpret_cast<uintptr_t>(shared) | reinterpret_cast<uintptr_t>(global)) % bytes != 0)
    __builtin_trap(); // as a GPU would

  std::memset(shared, 0xff, bytes);
  Fiber &fiber = fibers[grid.thread];
  fiber.copies.push_back({shared, exists ? global : nullptr, bytes, fiber.openBatch});
}

void commitBatch() { ++fibers[grid.thread].openBatch; }

void awaitBatchesButLastOf(int last) {
  Fiber &fiber = fibers[grid.thread];
  auto copy = fiber.copies.begin();
  for (; copy != fiber.copies.end() && copy->batch < fiber.openBatch - last; ++copy) {
    if (copy->from)
      std::memcpy(copy->to, copy->from, copy->bytes);
    else
      std::memset(copy->to, 0, copy->bytes);
  }
  fiber.copies.erase(fiber.copies.begin(), copy);
}

void awaitCopies() {
  commitBatch();
  awaitBatchesButLastOf(0);
}

} // namespace zerocc::kernels::cuda
