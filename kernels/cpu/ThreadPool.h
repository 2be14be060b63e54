// The threads on which CPU kernels run their loops.

#ifndef ZEROCC_KERNELS_CPU_THREADPOOL_H
#define ZEROCC_KERNELS_CPU_THREADPOOL_H

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

namespace zerocc::kernels::cpu {

/// Runs loops on the calling thread and on `threads - 1` workers, which sleep between loops.
class ThreadPool {
public:
  explicit ThreadPool(int threads);
  ~ThreadPool();

  int size() const { return static_cast<int>(workers.size()) + 1; }

  /// Calls `body(index, thread)` for each index below `count`, with `thread` below `size()`, and
  /// rethrows an exception of the body. It allocates nothing. Any thread may call it, and callers
  /// take turns; a body may not call it.
  template <typename Body>
  void parallelFor(int64_t count, const Body &body) {
    run({count, &body, [](const void *erased, int64_t index, int thread) {
           (*static_cast<const Body *>(erased))(index, thread);
         }});
  }

  /// Calls `body(begin, end, thread)` for consecutive ranges of at most `grain` indices.
  template <typename Body>
  void parallelForRanges(int64_t count, int64_t grain, const Body &body) {
    parallelFor((count + grain - 1) / grain, [&](int64_t range, int thread) {
      body(range * grain, std::min(count, (range + 1) * grain), thread);
    });
  }

private:
  struct Loop {
    int64_t count;
    const void *body;
    void (*call)(const void *body, int64_t index, int thread);
  };

  void run(const Loop &loop);
  void takeIndices(const Loop &loop, int thread);
  void work(int thread);
  void stop();

  std::mutex turn;  // held by the caller for a whole loop
  std::mutex mutex; // guards the members from here to `failure`
  std::condition_variable started, finished;
  const Loop *open = nullptr;           // the loop that workers may still join
  std::atomic<uint64_t> generation = 0; // these two are also polled without it
  std::atomic<int> joined = 0;
  bool stopping = false;
  std::exception_ptr failure;
  std::atomic<int64_t> nextIndex = 0;
  std::vector<std::thread> workers;
};

} // namespace zerocc::kernels::cpu

#endif // ZEROCC_KERNELS_CPU_THREADPOOL_H
