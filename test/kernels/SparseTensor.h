// Tensors of billions of elements, of which a test touches only a few.

#ifndef ZEROCC_TEST_KERNELS_SPARSETENSOR_H
#define ZEROCC_TEST_KERNELS_SPARSETENSOR_H

#include "kernels/Error.h"
#include "kernels/Float16.h"

#include <sys/mman.h>

namespace zerocc::kernels::test {

/// Zeros, which take memory only where they are overwritten.
class SparseTensor {
public:
  SparseTensor(FloatType type, int64_t elements)
      : type(type), bytes(elements * byteWidth(type)),
        pages(mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)) {
    if (pages == MAP_FAILED)
      fail("cannot map {} bytes", bytes);
    madvise(pages, bytes, MADV_HUGEPAGE); // reading it all then takes few faults
  }
  SparseTensor(const SparseTensor &) = delete;
  ~SparseTensor() { munmap(pages, bytes); }

  void *data() const { return pages; }
  float operator[](int64_t index) const { return loadFloat(pages, type, index); }
  void set(int64_t index, float value) { storeFloat(pages, type, index, value); }

private:
  FloatType type;
  size_t bytes;
  void *pages;
};

} // namespace zerocc::kernels::test

#endif // ZEROCC_TEST_KERNELS_SPARSETENSOR_H
