// Seeded 4-bit and FP8 tensors, and what they stand for by their formats' definitions.

#ifndef ZEROCC_TEST_KERNELS_LOWPRECISION_H
#define ZEROCC_TEST_KERNELS_LOWPRECISION_H

#include "kernels/Codebooks.h"
#include "kernels/Float8.h"
#include "kernels/FourBit.h"
#include "test/kernels/Tensor.h"

namespace zerocc::kernels::test {

using Codes = std::vector<uint8_t>;

constexpr ElementType kFp8Types[] = {ElementType::F8E4M3, ElementType::F8E5M2};

inline int largestFiniteCode(ElementType type) { return type == ElementType::F8E4M3 ? 0x7e : 0x7b; }

inline double valueOfCode(int code, ElementType type) {
  int places = type == ElementType::F8E4M3 ? 3 : 2, bias = type == ElementType::F8E4M3 ? 7 : 15;
  int magnitude = code % 128, exponent = magnitude >> places, fraction = magnitude % (1 << places);
  double sign = code < 128 ? 1 : -1;

  if (magnitude > largestFiniteCode(type))
    return fraction == 0 ? sign * INFINITY : NAN;
  if (exponent == 0)
    return sign * std::ldexp(fraction, 1 - bias - places);
  return sign * std::ldexp((1 << places) + fraction, exponent - bias - places);
}

/// For a value in range. A tie goes to the even code.
inline uint8_t nearestCode(double value, ElementType type) {
  int code = 0;
  for (int step = 64; step > 0; step /= 2) {
    int next = code + step;
    if (next > largestFiniteCode(type))
      continue;
    double middle = (valueOfCode(next - 1, type) + valueOfCode(next, type)) / 2;
    if (std::abs(value) > middle || (std::abs(value) == middle && next % 2 == 0))
      code = next;
  }
  return code + (std::signbit(value) ? 128 : 0);
}

inline double referenceScale(double largest, ElementType type) {
  double scale = 0x1p-100;
  while (std::max(largest, 1e-12) / scale > valueOfCode(largestFiniteCode(type), type))
    scale *= 2;
  return scale;
}

inline Codes randomCodes(int64_t count, uint32_t seed) {
  std::mt19937 generator(seed);
  Codes codes(count);
  for (uint8_t &code : codes)
    code = static_cast<uint8_t>(generator());
  return codes;
}

/// Its rows are padded with zeros to `stride`.
inline Codes transposeOf(const Codes &codes, int64_t rows, int64_t columns, int64_t stride) {
  Codes result(columns * stride);
  for (int64_t index = 0; index < rows * columns; ++index)
    result[index % columns * stride + index / columns] = codes[index];
  return result;
}

inline float largestOf(const Tensor &tensor, int64_t begin, int64_t end) {
  double largest = 0;
  for (int64_t index = begin; index < end; ++index)
    largest = std::max(largest, std::abs(tensor[index]));
  return static_cast<float>(largest);
}

/// Random 4-bit weights. Their scales are nested if there is a `groupElements`.
struct FourBitTensor {
  /// The blocks start this far into `bytes`, since they promise no more alignment.
  static constexpr int64_t kOffset = 4;

  FourBitTensor(int64_t elements, Codebook codebook, int64_t groupElements)
      : type(fourBitType(codebook, groupElements > 0)),
        bytes(randomCodes(kOffset + type.bytesFor(elements), 1)),
        groups(Tensor::random(FloatType::F32,
                              groupElements > 0 ? 2 * ((elements - 1) / groupElements + 1) : 0, 2)),
        weights(elements) {
    Tensor scales = Tensor::random(FloatType::F32, elements / 64 + 1, 3);

    for (int64_t index = 0; index < elements; ++index) {
      uint8_t *block = blocks() + index / 256 * type.blockBytes();
      int64_t within = index % 256;
      float scale = scales.floats()[index / 64];

      if (groupElements > 0) {
        int64_t group = index / groupElements;
        auto product =
            static_cast<float>(kSignedTable[block[128 + within / 64]] * groups[2 * group]);
        scale = product + groups.floats()[2 * group + 1];
      } else {
        memcpy(block + 128 + within / 64 * sizeof scale, &scale, sizeof scale);
      }

      int code = within % 2 == 0 ? block[within / 2] / 16 : block[within / 2] % 16;
      weights[index] = double{fourBitTable(codebook)[code]} * scale;
    }
  }

  uint8_t *blocks() { return bytes.data() + kOffset; }

  StoredType type;
  Codes bytes;
  Tensor groups;
  std::vector<double> weights;
};

} // namespace zerocc::kernels::test

#endif // ZEROCC_TEST_KERNELS_LOWPRECISION_H
