// The sign by which a process shows that its work advances, however long one kernel takes.

#ifndef ZEROCC_KERNELS_CPU_PROGRESS_H
#define ZEROCC_KERNELS_CPU_PROGRESS_H

#include <atomic>

namespace zerocc::kernels::cpu {

/// Whoever watches the process lowers it. It is null if nobody does.
inline std::atomic<bool> *progressFlag = nullptr;

/// Any thread may call it. It mostly only reads, so threads do not contend for the flag.
inline void noteProgress() {
  if (progressFlag && !progressFlag->load(std::memory_order_relaxed))
    progressFlag->store(true, std::memory_order_relaxed);
}

} // namespace zerocc::kernels::cpu

#endif // ZEROCC_KERNELS_CPU_PROGRESS_H
