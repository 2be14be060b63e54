// A narrow interface to oneDNN's matrix products.

#ifndef ZEROCC_KERNELS_CPU_ONEDNN_H
#define ZEROCC_KERNELS_CPU_ONEDNN_H

#include "kernels/Arguments.h"

#include <compare>
#include <cstddef>
#include <memory>

namespace zerocc::kernels::cpu {

/// Whether oneDNN multiplies `type` faster than it would the same values in float32.
bool multipliesNatively(FloatType type);

/// Whether oneDNN uses a matrix unit, which no vector code can keep up with.
bool hasMatrixUnit();

/// A product with a float32 result. Strides count elements between stored rows.
struct GemmShape {
  int64_t m, n, k;
  int64_t strideA, strideB, strideOut;
  bool transposeA, transposeB;
  bool accumulates; // adds to the output
  FloatType inputType;

  auto operator<=>(const GemmShape &) const = default;
};

/// A single-threaded oneDNN matmul that several threads can run at once.
class Gemm {
public:
  Gemm(const GemmShape &shape, int threads);
  ~Gemm();

  size_t scratchBytes() const;
  void run(const void *a, const void *b, float *out, void *scratch, int thread) const;

private:
  struct Handles;
  std::unique_ptr<Handles> handles;
};

} // namespace zerocc::kernels::cpu

#endif // ZEROCC_KERNELS_CPU_ONEDNN_H
