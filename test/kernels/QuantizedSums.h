// The tests of quantised sums, which each target instantiates with its way to run a sum.

#ifndef ZEROCC_TEST_KERNELS_QUANTIZEDSUMS_H
#define ZEROCC_TEST_KERNELS_QUANTIZEDSUMS_H

#include "kernels/Step.h"
#include "test/kernels/Reference.h"
#include "test/kernels/Tensor.h"

#include <cfloat>

namespace zerocc::kernels::test {

/// Quantised blocks, read as docs/internals/kernels.md describes them. They start as NaN.
struct Blocks {
  Blocks(int bits, int64_t elements)
      : bits(bits), elements(elements), words(elements / kBlockElements * (8 * bits + 1), ~0U) {}

  const uint32_t *blockOf(int64_t index) const {
    return &words[index / kBlockElements * (8 * bits + 1)];
  }
  double scale(int64_t index) const { return bitCast<float>(blockOf(index)[int64_t{8} * bits]); }
  int level(int64_t index) const {
    int64_t place = index % kBlockElements, count = int64_t{8} * bits;
    int field = static_cast<int>(blockOf(index)[place % count] >> (place / count * bits) &
                                 ((1U << bits) - 1));
    return field < 1 << (bits - 1) ? field : field - (1 << bits);
  }
  double operator[](int64_t index) const { return level(index) * scale(index); }

  int bits;
  int64_t elements;
  std::vector<uint32_t> words;
};

inline Values valuesOf(const auto &source, int64_t first, int64_t count) {
  Values values(count);
  for (int64_t index = 0; index < count; ++index)
    values[index] = source[first + index];
  return values;
}

/// Each block has the scale of its largest value, and each element is within half a step. `slack`
/// allows for float32 arithmetic before the quantiser.
inline testing::AssertionResult isQuantizationOf(const Blocks &blocks, const Values &expected,
                                                 double slack = 0) {
  for (int64_t first = 0; first < blocks.elements; first += kBlockElements) {
    double largest = 0;
    for (double value : valuesOf(expected, first, kBlockElements))
      largest = std::max(largest, std::abs(value));
    double step = std::max<double>(largest / (blocks.bits == 8 ? 127 : 7), FLT_MIN);
    if (!(std::abs(blocks.scale(first) - step) <= step * 0x1p-22 + slack))
      return testing::AssertionFailure()
             << "the scale at " << first << " is " << blocks.scale(first) << ", not " << step;
    for (int64_t index = first; index < first + kBlockElements; ++index)
      if (!(std::abs(blocks[index] - expected[index]) <= step / 2 + largest * 0x1p-22 + slack))
        return testing::AssertionFailure()
               << "element " << index << " is " << blocks[index] << ", not " << expected[index];
  }
  return testing::AssertionSuccess();
}

/// `Target::run(args)` runs a sum, `Target::isPresent()` says whether it can, and
/// `Target::kManyBlocks` is enough blocks to divide the work.
template <typename Target>
class QuantizedSum : public testing::Test {
protected:
  static constexpr FloatType kF32 = FloatType::F32;

  void SetUp() override {
    if (!Target::isPresent())
      GTEST_SKIP() << "the processor lacks this instruction set";
  }

  static StoredType blocksOf(int bits) { return bits == 8 ? kQ8 : kQ4; }

  static Blocks quantize(const Tensor &values, int bits, SumArguments args = {}) {
    Blocks blocks(bits, values.size());
    args.pieces = values.data();
    args.out = blocks.words.data();
    args.pieceCount = 1;
    args.elements = values.size();
    args.pieceType = values.type;
    args.outType = blocksOf(bits);
    Target::run(args);
    return blocks;
  }

  static SumArguments sumOf(const Blocks &pieces, int64_t count, void *out) {
    return {.pieces = pieces.words.data(),
            .out = out,
            .pieceCount = count,
            .elements = pieces.elements / count,
            .pieceType = blocksOf(pieces.bits)};
  }

  static Tensor dequantize(const Blocks &blocks, FloatType type) {
    Tensor out(type, blocks.elements);
    SumArguments args = sumOf(blocks, 1, out.data());
    args.outType = type;
    Target::run(args);
    return out;
  }

  static Blocks requantize(const Blocks &pieces, int64_t count) {
    Blocks out(pieces.bits, pieces.elements / count);
    SumArguments args = sumOf(pieces, count, out.words.data());
    args.outType = blocksOf(out.bits);
    Target::run(args);
    return out;
  }
};

TYPED_TEST_SUITE_P(QuantizedSum);

TYPED_TEST_P(QuantizedSum, EveryTypeComesBackWithinHalfAStep) {
  for (int bits : {8, 4}) {
    for (FloatType type : kFloatTypes) {
      Tensor values = Tensor::random(type, TypeParam::kManyBlocks * kBlockElements, bits);
      for (int64_t index = 0; index < values.size(); ++index)
        values.set(index, std::ldexp(values[index], static_cast<int>(index / kBlockElements % 9)));
      Blocks blocks = this->quantize(values, bits);
      EXPECT_TRUE(isQuantizationOf(blocks, valuesOf(values, 0, values.size())));
      EXPECT_TRUE(
          isClose(this->dequantize(blocks, type), valuesOf(blocks, 0, values.size()), 0x1p-16));
    }
  }
}

TYPED_TEST_P(QuantizedSum, TiesGoToEven) {
  for (auto [bits, levels] : {std::pair(8, 127), {4, 7}}) {
    Values values = {-1.0 * levels, 0.5, 1.5, 2.5, -0.5, -1.5, -2.5, levels - 0.5};
    Values expected = {-1.0 * levels, 0, 2, 2, 0, -2, -2, levels - 1.0};
    values.resize(kBlockElements);
    EXPECT_EQ(valuesOf(this->quantize(Tensor(this->kF32, values), bits), 0, 8), expected);
  }
}

TYPED_TEST_P(QuantizedSum, ZerosAreExactAndExtremesStayFinite) {
  for (int bits : {8, 4}) {
    for (double largest : {0.0, 0x1p-149, 1e-40, 1e-37, 1e-35, 1e38, double{FLT_MAX}}) {
      Tensor values = Tensor::random(this->kF32, kBlockElements, 1, largest);
      values.set(3, largest);
      values.set(4, -largest);
      Blocks blocks = this->quantize(values, bits);
      EXPECT_TRUE(isQuantizationOf(blocks, valuesOf(values, 0, kBlockElements))) << largest;
      Tensor back = this->dequantize(blocks, this->kF32);
      EXPECT_TRUE(isClose(back, valuesOf(blocks, 0, kBlockElements), 0)) << largest;
      EXPECT_TRUE(largest != 0 || valuesOf(back, 0, kBlockElements) == Values(kBlockElements));
    }
  }
}

TYPED_TEST_P(QuantizedSum, PartsAreTransposed) {
  constexpr int64_t kRows = 2, kColumns = 3, kPart = 2 * kBlockElements;
  Tensor values = Tensor::random(FloatType::BF16, kRows * kColumns * kPart, 1);
  Values expected;
  for (int64_t column = 0; column < kColumns; ++column)
    for (int64_t row = 0; row < kRows; ++row)
      for (double value : valuesOf(values, (row * kColumns + column) * kPart, kPart))
        expected.push_back(value);
  EXPECT_TRUE(
      isQuantizationOf(this->quantize(values, 4, {.rows = kRows, .columns = kColumns}), expected));
}

TYPED_TEST_P(QuantizedSum, PiecesAreRequantisedOrAddedInPlace) {
  constexpr int64_t kPieces = 3, kElements = 5 * kBlockElements;
  for (int bits : {8, 4}) {
    Blocks pieces = this->quantize(Tensor::random(this->kF32, kPieces * kElements, 1), bits);
    Values sum(kElements);
    for (int64_t index = 0; index < pieces.elements; ++index)
      sum[index % kElements] += pieces[index];
    EXPECT_TRUE(isQuantizationOf(this->requantize(pieces, kPieces), sum, 5e-7));

    for (FloatType type : kFloatTypes) {
      Tensor total = Tensor::random(type, kElements, 2);
      Values expected = sum;
      for (int64_t index = 0; index < kElements; ++index)
        expected[index] += total[index];
      SumArguments args = this->sumOf(pieces, kPieces, total.data());
      args.addend = total.data();
      args.outType = args.addendType = type;
      TypeParam::run(args);
      EXPECT_TRUE(isClose(total, expected, 5e-7));
    }
  }
}

TYPED_TEST_P(QuantizedSum, FeedbackFollowsItsRecurrenceInTheOrderOfTheSum) {
  constexpr int64_t kElements = 4 * kBlockElements;
  constexpr float kBeta = 0.8F;
  // Transposing two by two swaps the middle blocks.
  auto reordered = [](Values values) {
    auto second = values.begin() + kBlockElements;
    std::swap_ranges(second, second + kBlockElements, second + kBlockElements);
    return values;
  };
  Blocks error(8, kElements);
  StepState state;
  for (uint32_t trip = 0; trip < 3; ++trip) {
    Tensor values = Tensor::random(FloatType::F16, kElements, trip);
    Values next = trip == 0 ? Values(kElements) : valuesOf(error, 0, kElements), wanted = next;
    for (int64_t index = 0; index < kElements; ++index)
      wanted[index] += values[index];
    Blocks out = this->quantize(
        values, 4,
        {.rows = 2, .columns = 2, .feedback = {error.words.data(), &state, kBeta, 4, trip == 0}});
    EXPECT_TRUE(isQuantizationOf(out, reordered(wanted), 2e-7));
    Values sent = reordered(valuesOf(out, 0, kElements));
    for (int64_t index = 0; index < kElements; ++index)
      next[index] = kBeta * next[index] + (1 - kBeta) * (wanted[index] - sent[index]);
    EXPECT_TRUE(isQuantizationOf(error, next, 2e-7));
  }
}

TYPED_TEST_P(QuantizedSum, FeedbackStartsAgainEachPeriodAndAfterAnOverflow) {
  auto isReset = [&](StepState state, int64_t period, bool first) {
    Blocks error = this->quantize(Tensor(this->kF32, Values(kBlockElements, 127)), 8);
    Blocks out = this->quantize(Tensor(this->kF32, Values(kBlockElements)), 8,
                                {.feedback = {error.words.data(), &state, 0.5F, period, first}});
    EXPECT_EQ(error[0], out[0] / 2);
    return out[0] == 0;
  };
  EXPECT_TRUE(isReset({}, 4, true));
  EXPECT_TRUE(isReset({.attempts = 9, .updates = 8, .lastOverflow = 2}, 4, true));
  EXPECT_FALSE(isReset({.attempts = 9, .updates = 8, .lastOverflow = 2}, 4, false));
  EXPECT_FALSE(isReset({.attempts = 9, .updates = 8, .lastOverflow = 2}, 0, true));
  EXPECT_FALSE(isReset({.attempts = 8, .updates = 7, .lastOverflow = 6}, 4, true));
  EXPECT_TRUE(isReset({.attempts = 8, .updates = 7, .lastOverflow = 7}, 4, true));
  EXPECT_FALSE(isReset({.attempts = 8, .updates = 7, .lastOverflow = 7}, 4, false));
}

TYPED_TEST_P(QuantizedSum, ANonFiniteValueSurvivesBothHopsButStaysOutOfTheFeedback) {
  for (double bad : {HUGE_VAL, -HUGE_VAL, std::nan("")}) {
    for (FloatType type : kFloatTypes) {
      Tensor values = Tensor::random(type, 4 * kBlockElements, 1);
      Blocks error = this->quantize(values, 8);
      values.set(3 * kBlockElements + 77, bad);
      Blocks sent =
          this->quantize(values, 4, {.feedback = {.error = error.words.data(), .beta = 0.8F}});
      EXPECT_EQ(valuesOf(error, 3 * kBlockElements, kBlockElements), Values(kBlockElements));
      Tensor received = this->dequantize(this->requantize(sent, 2), type);
      for (int64_t index = 0; index < received.size(); ++index)
        ASSERT_EQ(std::isfinite(received[index]), index < kBlockElements) << index;
    }
  }
}

REGISTER_TYPED_TEST_SUITE_P(QuantizedSum, EveryTypeComesBackWithinHalfAStep, TiesGoToEven,
                            ZerosAreExactAndExtremesStayFinite, PartsAreTransposed,
                            PiecesAreRequantisedOrAddedInPlace,
                            FeedbackFollowsItsRecurrenceInTheOrderOfTheSum,
                            FeedbackStartsAgainEachPeriodAndAfterAnOverflow,
                            ANonFiniteValueSurvivesBothHopsButStaysOutOfTheFeedback);

} // namespace zerocc::kernels::test

#endif // ZEROCC_TEST_KERNELS_QUANTIZEDSUMS_H
