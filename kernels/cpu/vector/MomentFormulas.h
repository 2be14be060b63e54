// The moments' tables as formulas, for AVX2, where lookups in memory are slower.
//
// A magnitude has a class: 0 for zero, 1 to 7 for the decades, and 8 for one. Its index is the
// distance of its code from zero's, plus 1 without a sign. A decade's indices then run from one
// power of two to the next, so the index is a float whose exponent is the class and whose fraction
// is the cell. Classes 0 and 8 share a place in the tables, which thus each fit a register.

#ifndef ZEROCC_KERNELS_CPU_VECTOR_MOMENTFORMULAS_H
#define ZEROCC_KERNELS_CPU_VECTOR_MOMENTFORMULAS_H

#include "kernels/Moments.h"
#include "kernels/cpu/vector/Vector.h"

#include <immintrin.h>

ZEROCC_BEGIN_VECTOR_CODE
namespace zerocc::kernels::cpu::ZEROCC_ISA {

template <bool Signed>
class MomentFormulas {
public:
  /// The elements that are taken at once. Each step is taken for all their vectors before the next,
  /// since the processor does not look far enough ahead to overlap such long chains by itself.
  static constexpr int kParts = 4, kRun = 8 * kParts;

  /// A value of the table is a quotient of exact floats, and so is rounded correctly.
  ZEROCC_INLINE static void decode(const uint8_t *codes, float scale, float *values) {
    __m256i indices[kParts], exponents[kParts];
    __m256 floats[kParts], terms[kParts];
    for (int i = 0; i < kParts; ++i)
      indices[i] = _mm256_add_epi32(_mm256_cvtepu8_epi32(_mm_loadu_si64(codes + 8 * i)),
                                    _mm256_set1_epi32(Signed ? -kZeroCode : 1));
    for (int i = 0; i < kParts; ++i)
      floats[i] = _mm256_cvtepi32_ps(indices[i]);
    for (int i = 0; i < kParts; ++i)
      exponents[i] = _mm256_srli_epi32(_mm256_castps_si256(floats[i]), 23);

    for (int i = 0; i < kParts; ++i)
      terms[i] =
          Signed ? pick(kTables.wholeTerms, exponents[i]) : pick(kTables.terms, exponents[i]);
    if constexpr (Signed)
      for (int i = 0; i < kParts; ++i)
        terms[i] = _mm256_cvtepi32_ps(_mm256_sign_epi32(_mm256_castps_si256(terms[i]), indices[i]));

    for (int i = 0; i < kParts; ++i)
      floats[i] = _mm256_fmadd_ps(floats[i], _mm256_set1_ps(18), terms[i]);
    for (int i = 0; i < kParts; ++i)
      floats[i] /= pick(kTables.divisors, exponents[i]);
    for (int i = 0; i < kParts; ++i)
      _mm256_storeu_ps(values + 8 * i, floats[i] * scale);
  }

  /// The first half of encoding finite values.
  ZEROCC_INLINE static void classify(const float *values, float factor, __m256i *magnitudes,
                                     __m256i *classes) {
    __m256i bits[kParts], lower[kParts];
    for (int i = 0; i < kParts; ++i)
      bits[i] = _mm256_castps_si256(_mm256_loadu_ps(values + 8 * i) * factor);

    // A tie goes to the lower code, so a negative magnitude counts as one place more.
    if constexpr (Signed)
      for (__m256i &part : bits)
        part = _mm256_min_epu32(part, _mm256_add_epi32(part, _mm256_set1_epi32(INT32_MIN + 1)));

    // From 2^-23 on, every three exponents hold one limit.
    for (int i = 0; i < kParts; ++i)
      lower[i] = _mm256_subs_epu16(_mm256_srli_epi32(bits[i], 23), _mm256_set1_epi32(127 - 23));
    for (__m256i &part : lower)
      part = _mm256_mulhi_epu16(part, _mm256_set1_epi32(65536 / 3 + 1));

    for (int i = 0; i < kParts; ++i) {
      __m256i limit = _mm256_castps_si256(pick(kTables.limits, lower[i]));
      classes[i] = _mm256_sub_epi32(lower[i], _mm256_cmpgt_epi32(bits[i], limit));
      magnitudes[i] = bits[i];
    }
  }

  /// The second half. It returns false, rarely, if a value is so near the edge of a cell that its
  /// code may be wrong.
  ZEROCC_INLINE static bool encode(const float *values, const __m256i *magnitudes,
                                   const __m256i *classes, uint8_t *codes) {
    // A place runs from 2^23 to 2^24 across a decade, whose last cell reaches a little into the
    // next.
    __m256 places[kParts];
    for (int i = 0; i < kParts; ++i)
      places[i] = pick(kTables.slopes, classes[i]);
    for (int i = 0; i < kParts; ++i)
      places[i] = _mm256_fmadd_ps(_mm256_castsi256_ps(magnitudes[i]), places[i],
                                  _mm256_set1_ps(static_cast<float>(0x1p23 * 8 / 9 + kError)));
    for (__m256 &place : places)
      place = _mm256_min_ps(place, _mm256_set1_ps(0x1p23F * (2 - 0x1p-8F)));

    // These have 16 binary places at first, and are too high by up to twice `kError`.
    __m256i indices[kParts], fractions = _mm256_set1_epi32(-1);
    for (int i = 0; i < kParts; ++i)
      indices[i] = _mm256_cvttps_epi32(places[i]);
    for (int i = 0; i < kParts; ++i)
      indices[i] = _mm256_srli_epi32(_mm256_sllv_epi32(indices[i], classes[i]), Signed ? 8 : 7);

    for (int i = 0; i < kParts; ++i) {
      fractions = _mm256_min_epu16(fractions, indices[i]);
      indices[i] = _mm256_srli_epi32(indices[i], 16);
      if constexpr (Signed)
        indices[i] =
            _mm256_sign_epi32(indices[i], _mm256_castps_si256(_mm256_loadu_ps(values + 8 * i)));
    }

    // Packing saturates, which gives -1 the signed table's least code, and zero the other's.
    __m256i shift = _mm256_set1_epi16(Signed ? kZeroCode : -1);
    __m256i packed =
        _mm256_packus_epi16(_mm256_add_epi16(_mm256_packs_epi32(indices[0], indices[1]), shift),
                            _mm256_add_epi16(_mm256_packs_epi32(indices[2], indices[3]), shift));
    _mm256_storeu_si256(
        reinterpret_cast<__m256i *>(codes),
        _mm256_permutevar8x32_epi32(packed, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));

    __m256i doubts = _mm256_subs_epu16(_mm256_set1_epi32(2 * kError + 1), fractions);
    return _mm256_testz_si256(doubts, doubts) != 0;
  }

private:
  static constexpr int kZeroCode = 127;

  /// In units of 2^-23 of a decade, more than the rounding of the formula and of a midpoint
  /// together.
  static constexpr int kError = 4;

  struct Tables {
    /// By the low bits of the index's exponent: a value is (18 * index + term) / divisor.
    int32_t wholeTerms[8];
    float terms[8], divisors[8];
    /// By class: the midpoint above it, and what scales it to run from 2^23 / 9 to 10 times that.
    float limits[8], slopes[8];
  };

  static constexpr Tables kTables = [] {
    const std::array<float, 256> &values = Signed ? kSignedTable : kUnsignedTable;
    Tables tables = {};
    auto setQuotient = [&](int power, int term, int divisor) {
      int place = (127 + power) % 8;
      tables.wholeTerms[place] = term;
      tables.terms[place] = static_cast<float>(term);
      tables.divisors[place] = static_cast<float>(divisor);
    };
    auto midpointBelow = [&](int index) {
      int code = Signed ? kZeroCode + index : index - 1;
      return (values[code - 1] + values[code]) / 2;
    };

    for (int decade = 0, tenths = 10'000'000; decade < 7; ++decade, tenths /= 10) {
      int power = Signed ? decade : decade + 1, cells = 1 << power;
      setQuotient(power, 9 - 16 * cells, 2 * cells * tenths);
      tables.limits[decade] = midpointBelow(cells);
      tables.slopes[decade + 1] = static_cast<float>(0x1p23 * tenths / 9);
    }

    // These put zero and one in their cells, and well away from the edges.
    int one = Signed ? 128 : 256;
    setQuotient(Signed ? 7 : 8, -18, 18 * (one - 1));
    tables.limits[7] = midpointBelow(one);
    tables.slopes[0] = 0x1p23F * (1.0F / 9 + 0.002F);
    return tables;
  }();

  template <typename T>
  ZEROCC_INLINE static __m256 pick(const T (&table)[8], __m256i places) {
    return _mm256_permutevar8x32_ps(_mm256_loadu_ps(reinterpret_cast<const float *>(table)),
                                    places);
  }
};

} // namespace zerocc::kernels::cpu::ZEROCC_ISA
ZEROCC_END_VECTOR_CODE

#endif // ZEROCC_KERNELS_CPU_VECTOR_MOMENTFORMULAS_H
