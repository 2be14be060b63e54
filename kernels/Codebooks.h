// The tables of bitsandbytes' formats. A code is a place in one, and stands for that value times
// its block's largest magnitude.

#ifndef ZEROCC_KERNELS_CODEBOOKS_H
#define ZEROCC_KERNELS_CODEBOOKS_H

#include "kernels/Layout.h"

#include <algorithm>
#include <array>

namespace zerocc::kernels {

/// Quantiles of the normal distribution.
constexpr std::array<float, 16> kNf4Table = {-1,           -0.6961928F,  -0.52507305F,  -0.3949175F,
                                             -0.28444138F, -0.18477343F, -0.091050036F, 0,
                                             0.0795803F,   0.1609302F,   0.2461123F,    0.33791524F,
                                             0.44070983F,  0.562617F,    0.72295684F,   1};

/// Adding 8 to a code negates it. This is not E2M1.
constexpr std::array<float, 16> kFp4Table = [] {
  constexpr float kTwelfths[] = {0, 0.0625F, 8, 12, 4, 6, 2, 3};
  std::array<float, 16> table = {};
  for (int code = 0; code < 8; ++code) {
    table[code] = kTwelfths[code] / 12;
    table[code + 8] = -table[code];
  }
  return table;
}();

constexpr const std::array<float, 16> &fourBitTable(Codebook codebook) {
  return codebook == Codebook::NF4 ? kNf4Table : kFp4Table;
}

/// In ascending order: 0, 1, and the middles of equal cells in each of seven decades. A decade has
/// twice the cells of the one below, and without a sign twice as many again.
constexpr std::array<float, 256> dynamicTable(bool isSigned) {
  constexpr double kDecades[] = {1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1};
  std::array<float, 256> table = {0, 1};
  int filled = 2, cells = isSigned ? 1 : 2;

  for (double top : kDecades) {
    for (int cell = 0; cell < cells; ++cell) {
      auto middle = static_cast<float>(top * (0.1 + 0.9 * (cell + 0.5) / cells));
      table[filled++] = middle;
      if (isSigned)
        table[filled++] = -middle;
    }
    cells *= 2;
  }

  std::sort(table.begin(), table.end());
  return table;
}

constexpr std::array<float, 256> kSignedTable = dynamicTable(true);
constexpr std::array<float, 256> kUnsignedTable = dynamicTable(false);

/// What turns a block's elements into values from -1 to 1. A block of zeros stays zeros.
ZEROCC_PORTABLE float reciprocalOfScale(float largest) {
  constexpr float kLeast = 1e-38F;
  return 1 / (largest < kLeast ? kLeast : largest);
}

} // namespace zerocc::kernels

#endif // ZEROCC_KERNELS_CODEBOOKS_H
