#include "runtime/cuda/Device.h"
#include "kernels/cuda/Simt.h"
#include "runtime/cuda/Machine.h"
#include "test/cuda/SmallPlan.h"
#include "test/cuda/fake/Machine.h"

#include <future>
#include <numeric>
#include <unistd.h>

namespace zerocc::runtime::test {
namespace {

using fake::machine;

/// Stands for a generated kernel: out = 2 * in.
void scale(void **parameters) {
  int index = 32 * kernels::cuda::blockIndex() + kernels::cuda::threadIndex();
  (*static_cast<float **>(parameters[1]))[index] =
      2 * (*static_cast<float **>(parameters[0]))[index];
}

class CudaDevice : public testing::Test {
protected:
  CudaDevice() { machine = {.cubinKernels = {{"scale", scale}}}; }

  SmallPlan lone{1, {80, 90}}, pair{2, {80, 90}};
};

TEST_F(CudaDevice, RefusesAMachineThatCannotRunThePlan) {
  auto check = [&] { cuda::checkMachine(*pair); };
  machine.gpus[1].freeBytes = (size_t{10} << 30) + cuda::kReserveBytes;
  EXPECT_NO_THROW(check());
  --machine.gpus[1].freeBytes;
  EXPECT_THAT(check, failsWith("GPU 1 has 11871 MiB free", "--memory_limit 10239MiB"));
  machine.gpus[1].freeBytes = 5;
  EXPECT_THAT(check, failsWith("GPU 1 has 0 MiB free", "choose another GPU"));
  machine.gpus[1] = {.major = 7, .minor = 5};
  EXPECT_THAT(check, failsWith("GPU 1 (Fake) is sm_75", "code for sm_80 and sm_90"));
  machine.gpus[1] = {.major = 10};
  EXPECT_NO_THROW(check());
  machine.gpus.resize(1);
  EXPECT_THAT(check, failsWith("needs 2 GPUs", "--world_size 1"));
  machine.gpus.clear();
  EXPECT_THAT(check, failsWith("no GPU is visible", "CUDA_VISIBLE_DEVICES"));
  machine.driverVersion = 12080;
  EXPECT_THAT(check, failsWith("supports CUDA 12.8", "update the driver"));
  EXPECT_THAT(check, failsWith("cuda-compat-13-", "LD_LIBRARY_PATH"));
  machine.driverVersion = 0;
  EXPECT_THAT(check, failsWith("no NVIDIA driver", "--target cpu"));
}

TEST_F(CudaDevice, CollectivesComeFirstAndComputeLast) {
  cuda::CudaDevice device(*lone, 0, /*timeoutSeconds=*/1);
  // The last is the device's own, for calls that block.
  EXPECT_THAT(machine.priorities, testing::ElementsAre(0, -5, -1, -1, -1, 0));
}

TEST_F(CudaDevice, RanksThatShareAGpuShareItsMemory) {
  SmallPlan plan(3, {90});
  size_t each = (size_t{10} << 30) + cuda::kReserveBytes;
  machine.gpus = {{.freeBytes = 2 * each}, {.freeBytes = each}};
  auto check = [&] { cuda::checkMachine(*plan, /*shareGpus=*/true); };
  EXPECT_NO_THROW(check());
  --machine.gpus[0].freeBytes;
  EXPECT_THAT(check, failsWith("1632 MiB for each of 2 ranks", "--memory_limit 10239MiB"));
}

TEST_F(CudaDevice, ALaunchedRankNeedsOnlyItsOwnGpu) {
  SmallPlan plan(8, {90});
  auto check = [&] { cuda::checkMachine(*plan, {.rank = 6, .ranksPerHost = 4}, false); };
  machine.gpus = {{.freeBytes = 5}, {}, {}, {}};
  EXPECT_NO_THROW(check());
  machine.gpus[2].freeBytes = 5;
  EXPECT_THAT(check, failsWith("GPU 2 has 0 MiB free"));
  machine.gpus = {{}, {}};
  EXPECT_THAT(check, failsWith("4 ranks, but sees 2 GPUs"));
  machine.gpus.resize(1);
  EXPECT_NO_THROW(check());
}

TEST_F(CudaDevice, NcclIsConfinedToLoopbackOnlyOnOneMachine) {
  setenv("NCCL_SOCKET_IFNAME", "eth0", 1);
  createBackend(*pair, {.placement = Placement{.isOnOneMachine = false}});
  EXPECT_STREQ(getenv("NCCL_SOCKET_IFNAME"), "eth0");
  createBackend(*pair, {});
  EXPECT_STREQ(getenv("NCCL_SOCKET_IFNAME"), "=lo");
}

TEST_F(CudaDevice, ACaptureThatFailsNamesTheWayRound) {
  machine.captureStatus = cudaErrorStreamCaptureUnjoined;
  cuda::CudaDevice device(*lone, 0, 1), plain(*lone, 0, 1, 1, /*usesGraphs=*/false);
  EXPECT_THAT(device.capture([] {}), failsWith("end a capture", "--cuda_graphs false"));
  EXPECT_NO_THROW(plain.capture([] {})());
}

TEST_F(CudaDevice, LoadsTheNewestCubinThatItsGpuRunsOrElsePtx) {
  constexpr int kPtx = 'P';
  SmallPlan plan(1, {86, 81, 90, 100, 120});
  for (auto [major, minor, cubin] : {std::tuple(8, 1, 81),
                                     {8, 9, 86},
                                     {9, 0, 90},
                                     {10, 0, 100},
                                     {10, 3, 100},
                                     {12, 0, 120},
                                     {11, 0, kPtx},
                                     {13, 0, kPtx}}) {
    machine.gpus[3] = {major, minor};
    cuda::CudaDevice device(*plan, 3, 1);
    EXPECT_EQ(machine.loadedImage, cubin);
  }
}

TEST_F(CudaDevice, CopiesLaunchesAndClears) {
  constexpr size_t kCount = 96, kBytes = kCount * sizeof(float);
  cuda::CudaDevice device(*lone, 0, 1);
  std::byte *in = device.allocate(kBytes), *out = device.allocate(kBytes);
  auto *pinned = reinterpret_cast<float *>(device.allocatePinned(kBytes));
  std::vector<Task> tasks = {device.prepare(0, CopyArguments{pinned, in, kBytes}),
                             device.prepare(0, LaunchArguments{0, {in, out}}),
                             device.prepare(0, ClearArguments{out + 4, 4})};
  std::iota(pinned, pinned + kCount, 1.0F);
  device.fillNow(out, 0xff, kBytes);
  for (const Task &task : tasks)
    task();
  std::vector<float> result(kCount);
  device.copyNow(result.data(), out, kBytes);
  for (size_t index = 0; index < kCount; ++index)
    EXPECT_EQ(result[index], index == 1 ? 0 : 2 * pinned[index]);
}

TEST_F(CudaDevice, JoinsStreamsThroughEvents) {
  cuda::CudaDevice device(*lone, 0, 1);
  Event first = device.createEvent(true), second = device.createEvent(true);
  device.prepare(0, RecordArguments{first})();
  device.prepare(1, RecordArguments{second})();
  device.prepare(0, WaitArguments{second})();
  ASSERT_EQ(machine.records.size(), 2U);
  EXPECT_NE(machine.records[0].second, machine.records[1].second);
  EXPECT_EQ(machine.records[1].first, device.handleOf(1));
  EXPECT_THAT(machine.waits,
              testing::ElementsAre(std::pair(device.handleOf(0), machine.records[1].second)));
  EXPECT_EQ(device.secondsBetween(first, second), 0.25);
}

TEST_F(CudaDevice, QueuesAnUpdateForTheHost) {
  constexpr int64_t kCount = kernels::kBlockElements;
  std::vector<float> gradient(kCount, 2), master(kCount, 5);
  kernels::Hyperparameters hyperparameters{};
  kernels::StepDecision decision{.learningRate = 0.5, .gradientScale = 1, .update = 1};
  cuda::CudaDevice device(*lone, 0, 1, 2);
  device.prepare(1, HostUpdateArguments{{.algorithm = kernels::Algorithm::Sgd,
                                         .gradient = gradient.data(),
                                         .master = master.data(),
                                         .hyperparameters = &hyperparameters,
                                         .decision = &decision,
                                         .elements = kCount,
                                         .gradientType = kernels::FloatType::F32}})();
  ASSERT_EQ(machine.hostCalls.size(), 1U);
  auto [stream, function, data] = machine.hostCalls.front();
  EXPECT_EQ(stream, device.handleOf(1));
  EXPECT_THAT(master, testing::Each(5));
  function(data);
  EXPECT_THAT(master, testing::Each(4));
}

TEST_F(CudaDevice, AHostCallThatFailsStopsTheRestAndTheWait) {
  cuda::CudaDevice device(*lone, 0, 1);
  bool wentOn = false;
  device.prepare(1, HostCallArguments{[] { fail("the disk is gone"); }})();
  device.prepare(1, HostCallArguments{[&] { wentOn = true; }})();
  for (const fake::HostCall &call : machine.hostCalls)
    call.function(call.data);
  EXPECT_FALSE(wentOn);
  EXPECT_THAT([&] { device.await(device.createEvent(false)); }, failsWith("the disk is gone"));
}

TEST_F(CudaDevice, NamesWhatFailed) {
  cuda::CudaDevice device(*pair, 0, 0.01);
  EXPECT_THAT([&] { device.allocate(size_t{1} << 40); }, failsWith("1099511627776 bytes"));
  auto wait = [&] { device.await(device.createEvent(false)); };
  machine.eventStatus = cudaErrorIllegalAddress;
  EXPECT_THAT(wait, failsWith("CUDA failed to run"));
  machine.eventStatus = cudaErrorNotReady;
  EXPECT_THAT(wait, failsWith("waited 0.01 seconds", "--timeout"));
  machine.cubinKernels.clear();
  EXPECT_THAT([&] { cuda::CudaDevice(*lone, 0, 1); }, failsWith("kernel 'scale'"));
}

TEST_F(CudaDevice, ACallThatBlocksForEverEndsTheProcess) {
  auto block = [&] {
    cuda::CudaDevice device(*pair, 1, 0.01);
    device.capture([&] { // one watched call within another
      device.watched([] { pause(); })();
    })();
  };
  EXPECT_EXIT(block(), testing::ExitedWithCode(1), "error: GPU 1 has waited .* --timeout");
}

TEST_F(CudaDevice, ALongCallCountsAsProgressUntilItEndsOrIsOverdue) {
  alignas(8) std::byte pinned[8];
  cuda::Heartbeat heartbeat([&](size_t) { return pinned; });
  auto run = [&](double flops, const Task &body) {
    heartbeat.around(body, {.flops = flops, .half = true}, nullptr)();
  };

  run(3e12, [] {});
  EXPECT_FALSE(heartbeat.hasAdvanced(1)) << "so little work gets no beat";
  run(3e12, [] {});
  EXPECT_TRUE(heartbeat.hasAdvanced(1)) << "but it adds up";
  EXPECT_FALSE(heartbeat.hasAdvanced(1));

  run(5e15, [&] {
    EXPECT_TRUE(heartbeat.hasAdvanced(1));
    EXPECT_TRUE(heartbeat.hasAdvanced(990));
    EXPECT_FALSE(heartbeat.hasAdvanced(20));
  });
  run(5e15, [] {});
  EXPECT_TRUE(heartbeat.hasAdvanced(1));
  EXPECT_FALSE(heartbeat.hasAdvanced(1)) << "a collective after it gets no time from it";
}

TEST(Watchdog, WaitsForADeviceThatAdvances) {
  int asks = 0;
  std::promise<int> stalledAfter;
  cuda::Watchdog watchdog(
      0.004, [&] { stalledAfter.set_value(asks); }, [] {}, [&](double) { return ++asks <= 50; });
  cuda::Watchdog::Call call(watchdog);
  EXPECT_GE(stalledAfter.get_future().get(), 54);
  EXPECT_EQ(watchdog.advances(), 50U);
}

TEST(Watchdog, IgnoresTimeOutsideACall) {
  std::promise<void> idleStalled, busyStalled;
  cuda::Watchdog idle(0.001, [&] { idleStalled.set_value(); });
  cuda::Watchdog busy(0.05, [&] { busyStalled.set_value(); });
  cuda::Watchdog::Call call(busy);
  busyStalled.get_future().wait();
  EXPECT_EQ(idleStalled.get_future().wait_for(std::chrono::seconds(0)),
            std::future_status::timeout);
}

} // namespace
} // namespace zerocc::runtime::test
