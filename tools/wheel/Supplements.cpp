// What the wheel's objects need beyond glibc 2.28 and the archives that they are linked with.

#include <cstdint>
#include <cstdlib>
#include <ctime>
#include <malloc.h>
#include <pthread.h>
#include <sys/random.h>

// NOLINTBEGIN(readability-identifier-naming,bugprone-reserved-identifier): glibc's names
extern "C" {

/// With 0, libstdc++ always counts references atomically.
char __libc_single_threaded = 0;

/// Only LLVM's statistics read it.
struct mallinfo2 mallinfo2() noexcept { return {}; }

uint32_t arc4random() noexcept {
  uint32_t bits = 0;
  if (getrandom(&bits, sizeof bits, 0) != sizeof bits)
    std::abort();
  return bits;
}

/// libstdc++ reads its own clock afterwards, so waking early is harmless.
int pthread_cond_clockwait(pthread_cond_t *condition, pthread_mutex_t *mutex, clockid_t clock,
                           const timespec *deadline) {
  timespec now{}, wall{};
  clock_gettime(clock, &now);
  clock_gettime(CLOCK_REALTIME, &wall);

  constexpr int64_t kSecond = 1'000'000'000;
  int64_t nanoseconds = wall.tv_nsec + deadline->tv_nsec - now.tv_nsec + kSecond;
  wall.tv_sec += deadline->tv_sec - now.tv_sec - 1 + nanoseconds / kSecond;
  wall.tv_nsec = nanoseconds % kSecond;
  return pthread_cond_timedwait(condition, mutex, &wall);
}

} // extern "C"
// NOLINTEND(readability-identifier-naming,bugprone-reserved-identifier)

/// Debian ships Polly only as a shared plug-in. lld would ask for it to optimise bitcode, and is
/// given none.
// NOLINTNEXTLINE(misc-use-internal-linkage)
[[noreturn]] void getPollyPluginInfo() { std::abort(); }
