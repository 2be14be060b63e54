#include "runtime/cuda/Affinity.h"
#include "runtime/base/File.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <sched.h>
#include <unistd.h>

namespace zerocc::runtime::cuda {
namespace {

std::vector<int> ownCores() {
  cpu_set_t set;
  sched_getaffinity(0, sizeof set, &set);
  std::vector<int> cores;
  for (int core = 0; core < CPU_SETSIZE; ++core)
    if (CPU_ISSET(core, &set))
      cores.push_back(core);
  return cores;
}

/// The cores of this thread while it is near a made-up device.
std::vector<int> coresNear(std::optional<std::string> list) {
  std::filesystem::path folder = testing::TempDir() + "device-" + std::to_string(getpid());
  std::filesystem::create_directories(folder);
  if (list)
    writeFile(folder / "local_cpulist", *list);

  std::vector<int> before = ownCores(), cores;
  {
    NearDevice near(folder);
    cores = ownCores();
  }
  EXPECT_EQ(ownCores(), before);

  std::filesystem::remove_all(folder);
  return cores;
}

TEST(Affinity, KeepsTheAllowedCoresThatAreNearTheGpu) {
  std::vector<int> all = ownCores();
  int last = all.back();
  EXPECT_EQ(coresNear(fmt::format("{}\n", last)), std::vector{last});
  EXPECT_EQ(coresNear(fmt::format("5000,{}-9000\n", last)), std::vector{last});
  EXPECT_EQ(coresNear(fmt::format("0-{}\n", last)), all);
}

TEST(Affinity, ChangesNothingIfNoneIsNearOrLinuxDoesNotSay) {
  std::vector<int> all = ownCores();
  EXPECT_EQ(coresNear(fmt::format("{}-9000\n", all.back() + 1)), all);
  EXPECT_EQ(coresNear("\n"), all);
  EXPECT_EQ(coresNear(std::nullopt), all);
}

TEST(Affinity, NamesTheGpuAsLinuxDoes) {
  EXPECT_EQ(pciFolderOf(3), "/sys/bus/pci/devices/ffff:a3:00.0");
}

} // namespace
} // namespace zerocc::runtime::cuda
