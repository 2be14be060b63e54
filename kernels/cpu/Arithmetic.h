// Integer division and rounding, both upwards.

#ifndef ZEROCC_KERNELS_CPU_ARITHMETIC_H
#define ZEROCC_KERNELS_CPU_ARITHMETIC_H

#include <cstdint>

namespace zerocc::kernels::cpu {

constexpr int64_t divideUp(int64_t value, int64_t divisor) {
  return (value + divisor - 1) / divisor;
}

constexpr int64_t roundUp(int64_t value, int64_t multiple) {
  return divideUp(value, multiple) * multiple;
}

} // namespace zerocc::kernels::cpu

#endif // ZEROCC_KERNELS_CPU_ARITHMETIC_H
