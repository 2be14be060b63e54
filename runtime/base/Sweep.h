// Keeps a pass over a large mapped file from filling the memory of the process.

#ifndef ZEROCC_RUNTIME_BASE_SWEEP_H
#define ZEROCC_RUNTIME_BASE_SWEEP_H

#include <algorithm>
#include <cstdint>
#include <span>
#include <sys/mman.h>
#include <unistd.h>

namespace zerocc::runtime {

/// Stops the pages that hold `values` from counting as this process's memory. They must belong to a
/// `MappedFile`, from which they come back when read: any other memory would be wiped.
template <typename T>
void releasePages(std::span<const T> values) {
  if (values.empty())
    return;
  const auto *first = reinterpret_cast<const char *>(values.data());
  size_t skew = reinterpret_cast<uintptr_t>(first) % getpagesize();
  madvise(const_cast<char *>(first - skew), skew + values.size_bytes(), MADV_DONTNEED);
}

/// Follows a pass over part of a `MappedFile`, and releases the pages behind it.
template <typename T>
class Sweep {
public:
  explicit Sweep(std::span<const T> values) : values(values) {}
  Sweep(const Sweep &) = delete;
  Sweep &operator=(const Sweep &) = delete;
  ~Sweep() { releasePages(values); }

  void reach(size_t index) {
    if (index < released + kStride)
      return;
    size_t first = released - std::min(released, kOverlap);
    releasePages(values.subspan(first, index - first));
    released = index;
  }

private:
  /// A fault also maps its neighbours, up to a huge page of them, so released pages come back.
  static constexpr size_t kStride = (256 << 10) / sizeof(T), kOverlap = (2 << 20) / sizeof(T);
  std::span<const T> values;
  size_t released = 0;
};

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_BASE_SWEEP_H
