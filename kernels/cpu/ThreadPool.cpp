// Starts and stops the workers, and hands them a loop's indices.

#include "kernels/cpu/ThreadPool.h"

#include "kernels/cpu/Progress.h"
#include "kernels/cpu/Spin.h"

#include <utility>

namespace zerocc::kernels::cpu {

ThreadPool::ThreadPool(int threads) {
  try {
    for (int thread = 1; thread < threads; ++thread)
      workers.emplace_back([this, thread] { work(thread); });
  } catch (...) {
    stop();
    throw;
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  {
    std::lock_guard lock(mutex);
    stopping = true;
  }
  started.notify_all();
  for (std::thread &worker : workers)
    worker.join();
}

void ThreadPool::run(const Loop &loop) {
  std::lock_guard ownTurn(turn);
  if (workers.empty() || loop.count <= 1) {
    for (int64_t index = 0; index < loop.count; ++index) {
      loop.call(loop.body, index, 0);
      noteProgress();
    }
    return;
  }

  {
    std::lock_guard lock(mutex);
    nextIndex = 0;
    open = &loop;
    ++generation;
  }
  started.notify_all();
  takeIndices(loop, 0);

  spinUntil([&] { return joined == 0; });
  // Closing the loop spares the caller a wait for workers that have not woken up yet.
  std::unique_lock lock(mutex);
  open = nullptr;
  finished.wait(lock, [&] { return joined == 0; });
  if (failure)
    std::rethrow_exception(std::exchange(failure, nullptr));
}

void ThreadPool::takeIndices(const Loop &loop, int thread) {
  try {
    for (int64_t index = nextIndex++; index < loop.count; index = nextIndex++) {
      loop.call(loop.body, index, thread);
      noteProgress();
    }
  } catch (...) {
    std::lock_guard lock(mutex);
    failure = std::current_exception();
  }
}

void ThreadPool::work(int thread) {
  uint64_t seen = 0;
  while (true) {
    spinUntil([&] { return generation != seen; });
    std::unique_lock lock(mutex);
    started.wait(lock, [&] { return stopping || generation != seen; });
    if (stopping)
      return;
    seen = generation;
    if (!open)
      continue;
    const Loop &loop = *open;
    ++joined;
    lock.unlock();
    takeIndices(loop, thread);
    lock.lock();
    if (--joined == 0)
      finished.notify_one();
  }
}

} // namespace zerocc::kernels::cpu
