#include "runtime/base/HostMemory.h"
#include "runtime/exec/Arena.h"
#include "test/runtime/Support.h"

namespace zerocc::test {
namespace {

/// The scratch folder stands for the root of a machine.
class HostMemory : public ScratchTest {
protected:
  uint64_t physicalBytes = usableHostBytes(folder);
};

TEST_F(HostMemory, ASlurmJobsLimitBindsItsTasks) {
  write("proc/self/cgroup", "0::/slurm/job_7/step_0/task_1\n");
  write("proc/self/mountinfo", "25 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
                               "30 25 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw\n");
  write("sys/fs/cgroup/slurm/job_7/step_0/task_1/memory.max", "max\n");
  write("sys/fs/cgroup/slurm/job_8/memory.max", "1000\n");
  EXPECT_EQ(usableHostBytes(folder), physicalBytes);

  write("sys/fs/cgroup/slurm/job_7/memory.max", "3000000\n");
  write("sys/fs/cgroup/slurm/job_7/step_0/memory.max", "5000000\n");
  EXPECT_EQ(usableHostBytes(folder), 3000000);
}

TEST_F(HostMemory, AContainerSeesItsOwnGroupAtTheTopOfTheMount) {
  write("proc/self/cgroup", "5:cpu,cpuacct:/other\n4:memory:/docker/1f/worker\n0::/\n");
  write("proc/self/mountinfo",
        "31 25 0:27 / /sys/fs/cgroup/cpu ro - cgroup cgroup rw,cpu,cpuacct\n"
        "32 25 0:28 /docker/1f /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory\n"
        "33 25 0:28 /docker/2e /neighbour ro - cgroup cgroup rw,memory\n");
  write("neighbour/memory.limit_in_bytes", "1000\n");
  write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
  EXPECT_EQ(usableHostBytes(folder), physicalBytes);

  write("sys/fs/cgroup/memory/memory.limit_in_bytes", "4000000\n");
  EXPECT_EQ(usableHostBytes(folder), 4000000);
  write("sys/fs/cgroup/memory/worker/memory.limit_in_bytes", "2000000\n");
  EXPECT_EQ(usableHostBytes(folder), 2000000);
}

TEST_F(HostMemory, OffloadPastAContainersLimitIsRefused) {
  write("proc/self/cgroup", "0::/\n");
  write("proc/self/mountinfo", "30 25 0:26 / /sys/fs/cgroup ro - cgroup2 cgroup rw\n");
  write("sys/fs/cgroup/memory.max", "3145728\n");

  PlanBuilder builder;
  builder.allocate(2 << 20, plan::Place::Host);
  const plan::Memory &memory = *builder.finish().memory();
  EXPECT_NO_THROW(runtime::Arena::checkRoom(memory, 1, usableHostBytes(folder)));
  EXPECT_THAT([&] { runtime::Arena::checkRoom(memory, 2, usableHostBytes(folder)); },
              failsWith("each of 2 ranks", "3.00 MiB", "container"));
}

} // namespace
} // namespace zerocc::test
