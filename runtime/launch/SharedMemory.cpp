// Maps memory that ranks share, and lets them wait on counters in it.

#include "runtime/launch/SharedMemory.h"

#include "kernels/cpu/Progress.h"
#include "kernels/cpu/Spin.h"
#include "runtime/Backend.h"
#include "runtime/launch/Vitals.h"

#include <climits>
#include <cstring>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace zerocc::runtime {

Mapping::Mapping(size_t bytes, Sharing sharing) {
  int flags = MAP_ANONYMOUS | (sharing == Sharing::Shared ? MAP_SHARED : MAP_PRIVATE);
  void *data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, flags, -1, 0);
  if (data == MAP_FAILED)
    fail("cannot allocate {} bytes: {}; free some memory, or compile for a smaller batch", bytes,
         std::strerror(errno));
  // Only advice: a kernel without huge pages refuses it.
  if (sharing == Sharing::Private)
    madvise(data, bytes, MADV_HUGEPAGE);
  pages = {static_cast<std::byte *>(data), bytes};
}

// Linux lets System V memory be attached after its removal, so it is removed at once and goes
// with its last process, however that ends. Nor does a container's small /dev/shm bound it.
Mapping::Mapping(size_t bytes, HostChannel &channel, const Placement &placement) {
  auto attach = [&](int segment) {
    void *data = shmat(segment, nullptr, 0);
    int error = errno;
    shmctl(segment, IPC_RMID, nullptr);
    if (reinterpret_cast<intptr_t>(data) == -1)
      fail("cannot share {} bytes among the ranks of this host: {}; check the limits that `ipcs "
           "-l` shows",
           bytes, std::strerror(error));
    pages = {static_cast<std::byte *>(data), bytes};
  };
  int owner = placement.rank / placement.ranksPerHost * placement.ranksPerHost, segment = -1;
  if (placement.rank == owner)
    attach(segment = shmget(IPC_PRIVATE, bytes, S_IRUSR | S_IWUSR));
  segment = std::stoi(channel.allGather(std::to_string(segment))[owner]);
  if (placement.rank != owner)
    attach(segment);
}

Mapping::~Mapping() { munmap(pages.data(), pages.size()); }

void Counter::raiseTo(uint32_t value) {
  count.store(value);
  kernels::cpu::noteProgress();
  if (sleepers.load() > 0)
    syscall(SYS_futex, &count, FUTEX_WAKE, INT_MAX);
}

void Counter::await(uint32_t value, int owner, double timeoutSeconds) {
  if (kernels::cpu::spinUntil([&] { return hasReached(value); }))
    return;
  // Counting naps, not the clock, lets a job that was suspended as a whole carry on.
  constexpr double kLongestNap = 0.25;
  Stall stall;
  Waiting waiting;
  for (uint32_t seen = count.load(); !isAtLeast(seen, value); seen = count.load()) {
    double left = timeoutSeconds - stall.seconds();
    if (left <= 0)
      throw silenceOf(fmt::format("rank {}", owner), timeoutSeconds);
    double nap = std::min(left, kLongestNap);
    timespec duration{0, static_cast<long>(nap * 1e9)};
    ++sleepers;
    if (syscall(SYS_futex, &count, FUTEX_WAIT, seen, &duration) != 0 && errno == ETIMEDOUT)
      stall.add(nap);
    --sleepers;
  }
}

} // namespace zerocc::runtime
