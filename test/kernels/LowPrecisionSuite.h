// The calls of QLoRA and FP8 against float64, on any target.

#ifndef ZEROCC_TEST_KERNELS_LOWPRECISIONSUITE_H
#define ZEROCC_TEST_KERNELS_LOWPRECISIONSUITE_H

#include "kernels/Float8Arguments.h"
#include "test/kernels/Calls.h"
#include "test/kernels/LowPrecision.h"

#include <gmock/gmock.h>

namespace zerocc::kernels::test {

/// `Runner::runCall` runs one call, with the workspace that the compiler would plan.
template <typename Runner>
class LowPrecision : public Runner {
protected:
  using enum ElementType;

  /// A NaN, so that an unwritten element shows.
  static constexpr uint8_t kUnwritten = 0xff;

  void runChecked(const Call &call) {
    ASSERT_EQ(findCall(call.kernel)->check(call), "");
    this->runCall(call);
  }

  void checkDecode(int64_t elements, FloatType type, Codebook codebook, int64_t groupElements) {
    FourBitTensor tensor(elements, codebook, groupElements);
    Tensor result(type, elements + 9), expected = result;
    for (int64_t index = 0; index < elements; ++index)
      expected.set(index, tensor.weights[index]);

    Call call{"decode",
              {{"blocks", I8, {(elements + 255) / 256, tensor.type.blockBytes()}, tensor.blocks()},
               {"result", elementType(type), {elements}, result.data()}},
              {{"fp4", codebook == Codebook::FP4 ? 1.0 : 0.0}}};
    if (groupElements > 0) {
      addOperand(call, "groups", F32, {tensor.groups.size() / 2, 2}, tensor.groups.data());
      call.options.push_back({"group_elements", static_cast<double>(groupElements)});
    }

    runChecked(call);
    EXPECT_TRUE(result == expected) << findCall("decode")->describe(call) << ", " << groupElements;
  }

  struct Cast {
    float scale = 0;
    Codes result, transposed;
  };

  Cast cast(Tensor &input, int64_t columns, float largest, ElementType type, bool asItLies,
            bool transposed) {
    int64_t rows = input.size() / columns, padded = paddedForFp8(rows);
    Cast out = {0, Codes(input.size(), kUnwritten), Codes(columns * padded, kUnwritten)};

    Call call{"cast_fp8",
              {{"input", elementType(input.type), {rows, columns}, input.data()},
               {"largest", F32, {1}, &largest},
               {"scale", F32, {1}, &out.scale}}};
    addOperand(call, "result", type, {rows, columns}, asItLies ? out.result.data() : nullptr);
    addOperand(call, "transposed", type, {columns, padded},
               transposed ? out.transposed.data() : nullptr);
    runChecked(call);
    return out;
  }

  void checkCast(Tensor input, int64_t columns, ElementType type) {
    int64_t rows = input.size() / columns;
    float largest = largestOf(input, 0, input.size());
    double scale = referenceScale(largest, type);

    Codes expected(input.size());
    for (int64_t index = 0; index < input.size(); ++index)
      expected[index] = nearestCode(input[index] / scale, type);

    for (auto [asItLies, transposed] : {std::pair(true, true), {true, false}, {false, true}}) {
      Cast out = cast(input, columns, largest, type, asItLies, transposed);
      EXPECT_EQ(out.scale, scale);
      EXPECT_TRUE(!asItLies || out.result == expected) << rows << " x " << columns;
      EXPECT_TRUE(!transposed ||
                  out.transposed == transposeOf(expected, rows, columns, paddedForFp8(rows)))
          << rows << " x " << columns;
    }
  }

  /// Of a group of three shards, in which neighbouring ranks hold the same.
  static Call shardCall(const char *kernel, Tensor &bucket, std::vector<int32_t> &starts,
                        int64_t rank) {
    int64_t elements = bucket.size() / 3;
    void *values = elementAt(bucket.data(), bucket.type, rank / 2 % 3 * elements);
    return {.kernel = kernel,
            .operands = {{"values", elementType(bucket.type), {elements}, values},
                         {"starts", I32, {std::ssize(starts)}, starts.data()}},
            .options = {{"group_stride", 2}, {"group_size", 3}},
            .rank = rank};
  }

  /// The result is aligned to 4 bytes alone, and starts as the largest NaN.
  std::vector<float> shardMaxima(Tensor &bucket, std::vector<int32_t> starts, int64_t rank) {
    Tensor result(FloatType::F32, 1 + std::ssize(starts));
    Call call = shardCall("shard_maxima", bucket, starts, rank);
    addOperand(call, "result", F32, {std::ssize(starts)}, result.floats() + 1);
    runChecked(call);
    return {result.floats() + 1, result.floats() + result.size()};
  }

  /// `maxima` has two rows, with the bucket's tensors in their last columns.
  std::pair<Codes, Tensor> castShard(Tensor &bucket, std::vector<int32_t> starts, int64_t rank,
                                     Tensor maxima) {
    int64_t tensors = std::ssize(starts), columns = maxima.size() / 2;
    Codes result(bucket.size() / 3, kUnwritten);
    Tensor scales(FloatType::F32, 4 * tensors);

    Call call = shardCall("cast_shard", bucket, starts, rank);
    addOperand(call, "maxima", F32, {2, columns}, maxima.data());
    addOperand(call, "result", F8E4M3, {std::ssize(result)}, result.data());
    addOperand(call, "scales", F32, {tensors, 4}, scales.data());
    call.options.push_back({"first", static_cast<double>(columns - tensors)});
    runChecked(call);
    return {result, scales};
  }

  /// Shards of 270 blocks. The tensors differ in scale; one is empty, and two cross shards.
  static constexpr int64_t kShardElements = 270 * kBlockElements;
  const std::vector<int32_t> starts = {0, 1, 4, 4, 263, 277, 540, 809};

  int64_t startOf(int64_t tensor) const {
    return tensor < std::ssize(starts) ? starts[tensor] * kBlockElements : 3 * kShardElements;
  }

  Tensor bucketOf(FloatType type) const {
    Tensor bucket = Tensor::random(type, 3 * kShardElements, 1);
    for (int tensor = 0; tensor < std::ssize(starts); ++tensor)
      for (int64_t index = startOf(tensor); index < startOf(tensor + 1); ++index)
        bucket.set(index, bucket[index] * (1 + tensor * 5 % 8 * 3));
    return bucket;
  }
};

TYPED_TEST_SUITE_P(LowPrecision);

TYPED_TEST_P(LowPrecision, DecodeGivesTheExactBitsAndNoMore) {
  for (FloatType type : kFloatTypes)
    for (Codebook codebook : {Codebook::NF4, Codebook::FP4})
      for (int64_t groupElements : {0, 192})
        for (int64_t elements : {1, 256, 1000, 1099})
          this->checkDecode(elements, type, codebook, groupElements);

  for (int64_t groupElements : {int64_t{192}, kGroupElements, int64_t{1} << 50})
    this->checkDecode(70001, FloatType::BF16, Codebook::NF4, groupElements);
}

TYPED_TEST_P(LowPrecision, CastScalesRoundsTransposesAndPads) {
  for (ElementType type : kFp8Types) {
    for (FloatType input : kFloatTypes)
      this->checkCast(Tensor::random(input, 19 * 48, 1, 3), 48, type);
    for (double scale : {0.0, 1e-30, 3e38})
      this->checkCast(Tensor::random(FloatType::F32, 16, 1, scale), 16, type);
    this->checkCast(Tensor::random(FloatType::BF16, 131 * 272, 2, 1e-3), 272, type);
  }
}

TYPED_TEST_P(LowPrecision, CastRoundsEveryTieToEven) {
  for (ElementType type : kFp8Types) {
    std::vector<double> values;
    for (int code = 0; code < largestFiniteCode(type); ++code) {
      auto above = static_cast<float>(valueOfCode(code + 1, type));
      auto tie = static_cast<float>((valueOfCode(code, type) + above) / 2);
      for (float value : {std::nextafter(tie, 0.0F), tie, std::nextafter(tie, above), above})
        values.insert(values.end(), {value, -value});
    }

    values.resize(paddedForFp8(std::ssize(values)));
    this->checkCast(Tensor(FloatType::F32, values), 16, type);
  }
}

TYPED_TEST_P(LowPrecision, CastKeepsAnOverflowVisibleAndItsPaddingZero) {
  for (ElementType type : kFp8Types) {
    for (float largest : {INFINITY, NAN}) {
      Tensor input = Tensor::random(FloatType::BF16, 3 * 16, 1);
      auto out = this->cast(input, 16, largest, type, /*asItLies=*/false, /*transposed=*/true);

      EXPECT_TRUE(std::isnan(out.scale));
      for (int index = 0; index < 16 * 16; ++index)
        EXPECT_EQ(out.transposed[index] % 128, index % 16 < 3 ? 0x7f : 0);
    }
  }
}

TYPED_TEST_P(LowPrecision, TransposeMovesEveryByte) {
  for (auto [rows, columns] : {std::pair<int64_t, int64_t>(16, 16), {144, 272}, {400, 48}}) {
    Codes input = randomCodes(rows * columns, 1), result(input.size());
    this->runChecked({"transpose_fp8",
                      {{"input", ElementType::F8E5M2, {rows, columns}, input.data()},
                       {"result", ElementType::F8E5M2, {columns, rows}, result.data()}}});
    EXPECT_TRUE(result == transposeOf(input, rows, columns, rows)) << rows;
  }
}

TYPED_TEST_P(LowPrecision, ShardMaximaSeeOnlyTheirShard) {
  for (auto [type, rank] :
       {std::pair(FloatType::F32, 1), {FloatType::BF16, 8}, {FloatType::F16, 5}}) {
    Tensor bucket = this->bucketOf(type);
    int64_t begin = rank / 2 % 3 * this->kShardElements, end = begin + this->kShardElements;

    std::vector<float> expected(this->starts.size());
    for (int64_t tensor = 0; tensor < std::ssize(expected); ++tensor)
      expected[tensor] = largestOf(bucket, std::max(begin, this->startOf(tensor)),
                                   std::min(end, this->startOf(tensor + 1)));
    EXPECT_EQ(this->shardMaxima(bucket, this->starts, rank), expected);
  }
}

TYPED_TEST_P(LowPrecision, ShardMaximaKeepWhatIsNotFinite) {
  Tensor bucket = Tensor::random(FloatType::BF16, 9 * kBlockElements, 1);
  bucket.set(7, -INFINITY);
  bucket.set(300, -NAN);
  bucket.set(600, INFINITY);
  EXPECT_THAT(this->shardMaxima(bucket, {0, 1, 3}, 0),
              testing::ElementsAre(INFINITY, testing::IsNan(), 0));
}

TYPED_TEST_P(LowPrecision, CastShardScalesEachTensorByAllRanksMaxima) {
  constexpr ElementType kType = ElementType::F8E4M3;
  int64_t tensors = std::ssize(this->starts), columns = 3 + tensors;

  for (auto [type, rank] :
       {std::pair(FloatType::F32, 1), {FloatType::BF16, 8}, {FloatType::F16, 5}}) {
    Tensor bucket = this->bucketOf(type), maxima(FloatType::F32, 2 * columns);
    std::vector<double> scales(4 * tensors);
    Codes codes(this->kShardElements);
    int64_t first = rank / 2 % 3 * this->kShardElements;

    for (int64_t tensor = 0; tensor < tensors; ++tensor) {
      int64_t begin = this->startOf(tensor), end = this->startOf(tensor + 1);
      float largest = largestOf(bucket, begin, end);
      for (int64_t row : {0, 1})
        maxima.set(row * columns + 3 + tensor, row == tensor % 2 ? largest : largest / 8);

      scales[4 * tensor] = referenceScale(largest, kType);
      for (int64_t at = std::max(begin, first); at < std::min(end, first + std::ssize(codes)); ++at)
        codes[at - first] = nearestCode(bucket[at] / scales[4 * tensor], kType);
    }

    auto [result, written] = this->castShard(bucket, this->starts, rank, maxima);
    EXPECT_TRUE(result == codes) << rank;
    EXPECT_TRUE(written == Tensor(FloatType::F32, scales)) << rank;
  }
}

TYPED_TEST_P(LowPrecision, CastShardTakesAnyRanksNan) {
  Tensor bucket = Tensor::random(FloatType::F32, 6 * kBlockElements, 1);
  Tensor maxima(FloatType::F32, {NAN, 1, 1, 1, INFINITY, 1});
  Tensor scales = this->castShard(bucket, {0, 1, 2}, 0, maxima).second;
  EXPECT_TRUE(std::isnan(scales[0]) && std::isnan(scales[4]) && scales[8] == 0x1p-8);
}

TYPED_TEST_P(LowPrecision, ShardsSurviveAnyStarts) {
  Tensor bucket(FloatType::F32, std::vector<double>(30 * kBlockElements, 1));
  Tensor maxima(FloatType::F32, std::vector<double>(8, 1));

  for (const std::vector<int32_t> &starts :
       {std::vector{INT32_MAX, INT32_MIN, 15, 12}, {17, 14, -3, INT32_MAX}, {-1, -1, -1, -1}}) {
    EXPECT_THAT(this->shardMaxima(bucket, starts, 2), testing::Contains(1));
    EXPECT_THAT(this->castShard(bucket, starts, 2, maxima).first,
                testing::Each(nearestCode(256, ElementType::F8E4M3)));
  }
}

REGISTER_TYPED_TEST_SUITE_P(LowPrecision, DecodeGivesTheExactBitsAndNoMore,
                            CastScalesRoundsTransposesAndPads, CastRoundsEveryTieToEven,
                            CastKeepsAnOverflowVisibleAndItsPaddingZero, TransposeMovesEveryByte,
                            ShardMaximaSeeOnlyTheirShard, ShardMaximaKeepWhatIsNotFinite,
                            CastShardScalesEachTensorByAllRanksMaxima, CastShardTakesAnyRanksNan,
                            ShardsSurviveAnyStarts);

} // namespace zerocc::kernels::test

#endif // ZEROCC_TEST_KERNELS_LOWPRECISIONSUITE_H
