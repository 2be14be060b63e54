// The kernels' tests are worth only as much as the emulator's power to expose a fault.

#include "test/cuda/Emulator.h"
#include "kernels/cuda/Simt.h"

#include <gtest/gtest.h>

namespace zerocc::kernels::cuda {
namespace {

void runBlock(KernelLaunch launch, Order order) {
  void *parameter = launch.parameter.data();
  emulate(launch.entry, 1, launch.threads, &parameter, launch.sharedBytes, order);
}

template <typename Kernel>
void runBlock(const Kernel &kernel, Order order) {
  runBlock(launchOf(kernel, 1), order);
}

TEST(EmulatorDeathTest, ExposesAnAccessPastAnOperand) {
  constexpr FloatType f32 = FloatType::F32;
  std::vector<float> pieces(9), out(8);
  Launches sum = launchesFor(SumArguments{pieces.data(), nullptr, out.data(), 1, 9, f32, f32, f32});
  EXPECT_DEATH(runBlock(sum.front(), Order::Ascending), "heap-buffer-overflow");
}

struct Broadcast {
  using Shared = int;
  bool synchronises;
  int *sum;

  void run() const {
    if (threadIndex() == 0)
      sharedAs<int>() = 1;
    if (synchronises)
      syncBlock();
    *sum += sharedAs<int>();
  }
};

TEST(Emulator, ExposesAMissingBarrier) {
  for (bool synchronises : {true, false}) {
    int sum = 0;
    runBlock(Broadcast{synchronises, &sum}, Order::Descending);
    EXPECT_EQ(sum == kBlockThreads, synchronises);
  }
}

struct Fetch {
  using Shared = int[kBlockThreads];
  bool waits;
  const int *source;
  int *sum;

  void run() const {
    int &slot = sharedAs<Shared>()[threadIndex()];
    startCopy<sizeof(int)>(&slot, source, /*exists=*/threadIndex() % 2 == 0);
    if (waits)
      awaitCopies();
    *sum += slot;
    awaitCopies();
  }
};

TEST(Emulator, ExposesAMissingWaitForACopy) {
  for (bool waits : {true, false}) {
    int one = 1, sum = 0;
    runBlock(Fetch{waits, &one, &sum}, Order::Ascending);
    EXPECT_EQ(sum == kBlockThreads / 2, waits);
  }
}

struct Diverge {
  int barrierThreads, shuffleThreads;

  void run() const {
    if (threadIndex() < barrierThreads)
      syncBlock();
    if (threadIndex() < shuffleThreads)
      shuffle(1, 0);
  }
};

TEST(Emulator, RefusesDivergence) {
  EXPECT_NO_THROW(runBlock(Diverge{kBlockThreads, kWarpThreads}, Order::Ascending));
  EXPECT_THROW(runBlock(Diverge{kWarpThreads, 0}, Order::Ascending), std::logic_error);
  EXPECT_THROW(runBlock(Diverge{0, kWarpThreads / 2}, Order::Ascending), std::logic_error);
}

} // namespace
} // namespace zerocc::kernels::cuda
