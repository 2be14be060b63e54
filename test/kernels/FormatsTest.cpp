// The FP8 formats, and the vector code for narrow formats that also runs on Neon.

#include "kernels/cpu/VectorKernels.h"
#include "test/kernels/CpuTest.h"
#include "test/kernels/LowPrecision.h"

#include <numeric>

namespace zerocc::kernels::test {
namespace {

ZEROCC_TEST_EACH_ISA(Formats);

/// Tells the zeros apart, and no NaN from another.
bool isSame(double actual, double expected) {
  return std::isnan(expected) ? std::isnan(actual)
                              : bitCast<uint64_t>(actual) == bitCast<uint64_t>(expected);
}

TEST(Float8, EveryCodeWidensAndComesBack) {
  for (ElementType type : kFp8Types) {
    for (int code = 0; code < 256; ++code) {
      float value = fp8ToFloat(code, type);
      EXPECT_TRUE(isSame(value, valueOfCode(code, type))) << code;
      EXPECT_TRUE(!std::isfinite(value) || floatToFp8(value, type) == code) << code;
    }
  }
}

TEST(Float8, RoundsToNearestEvenAndOverflowsToNan) {
  for (ElementType type : kFp8Types) {
    int last = largestFiniteCode(type);
    double limit = 1.5 * valueOfCode(last, type) - 0.5 * valueOfCode(last - 1, type);

    // Every tie is a bf16.
    for (uint32_t upper = 0; upper < 0x10000; ++upper) {
      for (uint32_t lower : {0, 1, 0xffff}) {
        auto value = bitCast<float>(upper << 16 | lower);
        uint8_t code = floatToFp8(value, type);
        if (std::abs(value) < limit || (std::abs(value) == limit && last % 2 == 0))
          ASSERT_EQ(code, nearestCode(value, type)) << value;
        else
          ASSERT_TRUE(std::isnan(valueOfCode(code, type))) << value;
      }
    }
  }
}

TEST(Float8, TheScaleIsTheLeastPowerOfTwoThatFits) {
  for (ElementType type : kFp8Types) {
    for (int exponent = -149; exponent < 128; ++exponent) {
      for (float edge : {std::ldexp(1.0F, exponent), std::ldexp(1.75F, exponent)})
        for (float largest : {std::nextafter(edge, 0.0F), edge, std::nextafter(edge, INFINITY)})
          ASSERT_EQ(fp8Scale(largest, type), referenceScale(largest, type)) << largest;
    }

    constexpr float kMost = std::numeric_limits<float>::max();
    EXPECT_EQ(fp8Scale(kMost, type), referenceScale(kMost, type));
    for (float largest : {INFINITY, NAN, -NAN})
      EXPECT_TRUE(std::isnan(fp8Scale(largest, type)));
  }
}

TEST_P(Formats, EveryFp8CodeWidensAndNarrows) {
  const cpu::VectorKernels &kernels = cpu::vectorKernelsFor(GetParam());
  Codes codes(256), narrowed(256);
  std::iota(codes.begin(), codes.end(), 0);

  for (ElementType type : kFp8Types) {
    for (FloatType wide : {FloatType::BF16, FloatType::F16}) {
      Tensor values(wide, 256);
      kernels.widenFp8(codes.data(), type, values.data(), wide, 256);
      kernels.narrowToFp8(values.data(), wide, 1, narrowed.data(), type, 256);

      for (int code = 0; code < 256; ++code) {
        EXPECT_TRUE(isSame(values[code], valueOfCode(code, type))) << code;
        EXPECT_TRUE(!std::isfinite(values[code]) || narrowed[code] == code) << code;
      }
    }
  }
}

TEST_P(Formats, BytesAreTransposed) {
  Codes codes = randomCodes(32 * 48, 1), result(codes.size());
  cpu::vectorKernelsFor(GetParam()).transposeBytes(codes.data(), 48, result.data(), 32, 32, 48);
  EXPECT_EQ(result, transposeOf(codes, 32, 48, 32));
}

TEST_P(Formats, FourBitWeightsDecode) {
  constexpr int64_t kElements = 777, kGroup = 192;
  FourBitTensor tensor(kElements, Codebook::NF4, kGroup);

  for (FloatType type : kFloatTypes) {
    Tensor result(type, kElements);
    DecodeArguments args = {tensor.blocks(), static_cast<ScaleGroup *>(tensor.groups.data()),
                            result.data(),   kElements,
                            kGroup,          type,
                            Codebook::NF4};
    cpu::vectorKernelsFor(GetParam()).decode(args, 0, kElements);
    EXPECT_TRUE(result == Tensor(type, tensor.weights));
  }
}

} // namespace

} // namespace zerocc::kernels::test
