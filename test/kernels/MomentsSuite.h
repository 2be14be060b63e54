// 8-bit AdamW on any target: its bits against a plain search, and its weights against float64.

#ifndef ZEROCC_TEST_KERNELS_MOMENTSSUITE_H
#define ZEROCC_TEST_KERNELS_MOMENTSSUITE_H

#include "kernels/Moments.h"
#include "kernels/Optimizers.h"
#include "test/kernels/Problems.h"
#include "test/kernels/Reference.h"

#include <span>

namespace zerocc::kernels::test {

/// One moment of a shard.
struct CodedMoment {
  CodedMoment(const std::array<float, 256> &table, int64_t count) : table(table), blocks(count) {}

  float midpointAbove(int code) const { return (table[code] + table[code + 1]) / 2; }

  void decodeInto(Tensor &values) const {
    for (int64_t index = 0; index < values.size(); ++index) {
      const MomentBlock &block = blocks[index / kBlockElements];
      values.floats()[index] = table[block.codes[index % kBlockElements]] * block.scale;
    }
  }

  void encode(Tensor &tensor) {
    const float *values = tensor.floats();
    for (MomentBlock &block : blocks) {
      block.scale = 0;
      for (int64_t index = 0; index < kBlockElements; ++index)
        block.scale = std::max(block.scale, std::abs(values[index]));

      for (uint8_t &code : block.codes) {
        float unit = *values++ * (1 / std::max(block.scale, 1e-38F));
        for (code = 0; code < 255 && !(unit <= midpointAbove(code));)
          ++code;
      }
    }
  }

  bool operator==(const CodedMoment &other) const {
    return std::ranges::equal(std::as_bytes(std::span(blocks)),
                              std::as_bytes(std::span(other.blocks)));
  }

  const std::array<float, 256> &table;
  std::vector<MomentBlock> blocks;
};

/// Its coded moments start as zero bytes. The float32 ones serve the reference.
struct MomentsProblem : UpdateProblem {
  MomentsProblem(FloatType type, int64_t blocks)
      : UpdateProblem(Algorithm::AdamW, type, blocks), codedFirst(kSignedTable, blocks),
        codedSecond(kUnsignedTable, blocks) {}

  UpdateArguments quantized() {
    UpdateArguments coded = args;
    coded.firstMoment = codedFirst.blocks.data();
    coded.secondMoment = codedSecond.blocks.data();
    coded.quantizedMoments = true;
    return coded;
  }

  CodedMoment codedFirst, codedSecond;
};

/// `Runner::update` runs the kernel.
template <typename Runner>
class Moments : public Runner {
protected:
  void checkStep(MomentsProblem &problem) {
    CodedMoment first = problem.codedFirst, second = problem.codedSecond;
    first.decodeInto(problem.first);
    second.decodeInto(problem.second);
    const UpdateArguments &args = problem.args;
    UpdateResults expected = referenceUpdate(args);

    Tensor master = problem.master;
    for (int64_t index = 0; index < args.elements; ++index) {
      UpdateCoefficients c =
          updateCoefficients(args, parameterGroup(args, args.firstElement + index));
      updateElement(Algorithm::AdamW, c, static_cast<float>(problem.gradient[index]),
                    master.floats()[index], problem.first.floats()[index],
                    problem.second.floats()[index]);
    }
    first.encode(problem.first);
    second.encode(problem.second);

    this->update(problem.quantized());
    EXPECT_TRUE(problem.codedFirst == first);
    EXPECT_TRUE(problem.codedSecond == second);
    EXPECT_TRUE(problem.master == master);
    EXPECT_TRUE(isClose(problem.master, expected.master, 2e-6));
    EXPECT_TRUE(!args.copy || isClose(problem.copy, expected.copy, 2e-6));
  }
};

TYPED_TEST_SUITE_P(Moments);

TYPED_TEST_P(Moments, StepsFromZeroBytesMatchTheReference) {
  for (FloatType type : kFloatTypes) {
    MomentsProblem problem(type, 19);
    for (int step = 0; step < 3; ++step) {
      Tensor random = Tensor::random(type, problem.gradient.size(), 5 + step);
      for (int64_t index = 0; index < random.size(); ++index)
        problem.gradient.set(index, std::ldexp(random[index], 3 - index * 7 % 25));

      problem.args.copy = step == 1 ? nullptr : problem.copy.data();
      this->checkStep(problem);
    }
  }
}

TYPED_TEST_P(Moments, EveryCodeDecodesExactly) {
  // Block b holds code b beside zeros, so its new scale shows all the bits of its value.
  MomentsProblem problem(FloatType::F32, 257);
  std::fill_n(problem.gradient.floats(), problem.gradient.size(), 0.0F);
  problem.hyperparameters.beta1 = problem.hyperparameters.beta2 = 0.5;
  problem.decision.learningRate = 1e-4;

  for (auto [moment, zero] : {std::pair(&problem.codedFirst, 127), {&problem.codedSecond, 0}}) {
    for (int code = 0; code < 256; ++code) {
      MomentBlock &block = moment->blocks[code];
      std::ranges::fill(block.codes, zero);
      block.codes[code] = code;
      block.scale = 1;
    }
  }
  this->checkStep(problem);
}

TYPED_TEST_P(Moments, ValuesAroundEveryMidpointGetTheirCodes) {
  constexpr int kPlaces = 24, kApart = 32;

  // The moments become the gradient and its square. The values lie apart, so that one which a
  // kernel finds doubtful does not send its neighbours the slow way.
  for (bool squares : {false, true}) {
    MomentsProblem problem(FloatType::F32, 255 * kPlaces * kApart / kBlockElements);
    problem.hyperparameters.beta1 = problem.hyperparameters.beta2 = 0;
    problem.decision.gradientScale = 1;
    float *gradient = problem.gradient.floats();
    std::fill_n(gradient, problem.gradient.size(), 1.0F);

    for (int index = 0; index < 255 * kPlaces; ++index) {
      int code = index / kPlaces, distance = index % kPlaces - kPlaces / 2;
      float middle = squares ? std::sqrt(problem.codedSecond.midpointAbove(code))
                             : problem.codedFirst.midpointAbove(code);
      gradient[index * kApart + index % kApart] =
          bitCast<float>(bitCast<int32_t>(middle) + distance);
    }
    this->checkStep(problem);
  }
}

TYPED_TEST_P(Moments, BlocksOfAnyScaleKeepTheirCodes) {
  // Padding, subnormal moments, and squares that overflow.
  constexpr double kScales[] = {0, 1e-43, 1e-37, 1e-19, 1e19, 1e21};
  MomentsProblem problem(FloatType::F32, std::size(kScales));
  problem.decision.learningRate = 0;
  for (int64_t index = 0; index < problem.gradient.size(); ++index)
    problem.gradient.set(index, problem.gradient[index] * kScales[index / kBlockElements]);

  this->checkStep(problem);
  EXPECT_EQ(problem.codedFirst.blocks[0].scale, 0);
  EXPECT_EQ(problem.codedSecond.blocks[5].scale, INFINITY);
}

TYPED_TEST_P(Moments, ASkippedStepOnlyWritesTheCopy) {
  MomentsProblem problem(FloatType::BF16, 3);
  problem.codedFirst.encode(problem.first);
  problem.codedSecond.encode(problem.second);
  CodedMoment first = problem.codedFirst, second = problem.codedSecond;
  Tensor master = problem.master;

  problem.gradient.set(5, NAN);
  problem.decision.skipped = true;
  this->update(problem.quantized());

  EXPECT_TRUE(problem.codedFirst == first && problem.codedSecond == second &&
              problem.master == master);
  EXPECT_TRUE(problem.copy ==
              Tensor(FloatType::BF16, valuesOf(master.data(), FloatType::F32, master.size())));
}

REGISTER_TYPED_TEST_SUITE_P(Moments, StepsFromZeroBytesMatchTheReference, EveryCodeDecodesExactly,
                            ValuesAroundEveryMidpointGetTheirCodes, BlocksOfAnyScaleKeepTheirCodes,
                            ASkippedStepOnlyWritesTheCopy);

} // namespace zerocc::kernels::test

#endif // ZEROCC_TEST_KERNELS_MOMENTSSUITE_H
