#include "kernels/cpu/Matmul.h"
#include "kernels/Error.h"
#include "test/kernels/CpuTest.h"
#include "test/kernels/SparseTensor.h"

#include <filesystem>

namespace zerocc::kernels::test {
namespace {

ZEROCC_TEST_EACH_ISA(Matmul);

struct Size {
  int64_t batch, m, n, k;
};

MatmulArguments shapeOf(Size size, int layout, FloatType input, FloatType output, float alpha = 1,
                        float beta = 0) {
  return {.batch = size.batch,
          .m = size.m,
          .n = size.n,
          .k = size.k,
          .transposeA = (layout & 1) != 0,
          .transposeB = (layout & 2) != 0,
          .inputType = input,
          .outputType = output,
          .alpha = alpha,
          .beta = beta};
}

void check(cpu::Workspace &workspace, const MatmulArguments &shape) {
  MatmulProblem problem(shape);
  cpu::Matmuls matmuls(workspace);
  matmuls.prepare(problem.args);
  spoilScratch(workspace);
  matmuls.run(problem.args);
  EXPECT_TRUE(isClose(problem.out, referenceMatmul(problem.args), problem.slack()))
      << shape.m << " x " << shape.n << " x " << shape.k << ", transposes " << shape.transposeA
      << shape.transposeB << ", types " << int(shape.inputType) << int(shape.outputType)
      << ", alpha " << shape.alpha << ", beta " << shape.beta;
}

TEST_P(Matmul, AddsABiasToEachRowOfEveryTile) {
  cpu::Workspace workspace(3, GetParam());
  for (Size size : {Size{2, 19, 801, 40}, {2, 67, 203, 64}}) {
    for (FloatType type : kFloatTypes) {
      MatmulProblem problem(shapeOf(size, 2, type, type, type == FloatType::F16 ? 2 : 1));
      problem.args.bias = problem.addend.data();
      cpu::Matmuls matmuls(workspace);
      matmuls.prepare(problem.args);
      matmuls.run(problem.args);
      EXPECT_TRUE(isClose(problem.out, referenceMatmul(problem.args), problem.slack()));
    }
  }
}

TEST_P(Matmul, EveryLayoutAndType) {
  cpu::Workspace workspace(3, GetParam());
  for (Size size : {Size{1, 1, 1, 1},
                    {2, 1, 9, 5},
                    {2, 9, 1, 5},
                    {2, 9, 5, 1},
                    {1, 1, 1, 40},
                    {1, 7, 1, 1},
                    {3, 17, 35, 21},
                    {1, 33, 49, 801},
                    {2, 53, 200, 64},
                    {1, 14, 130, 1601}})
    for (int layout = 0; layout < 4; ++layout)
      for (FloatType input : kFloatTypes)
        for (FloatType output : {FloatType::F32, input})
          check(workspace, shapeOf(size, layout, input, output));
}

TEST_P(Matmul, ScalesAndAddsAcrossTiles) {
  cpu::Workspace workspace(2, GetParam());
  for (Size size : {Size{2, 790, 3, 5}, {1, 5, 2100, 7}, {1, 50, 70, 800}})
    for (FloatType input : kFloatTypes)
      for (FloatType output : {FloatType::F32, input})
        for (auto [alpha, beta] : {std::pair(1.0F, 1.0F), {1, -0.5}, {0.25, 0}, {-0.5, 2}})
          check(workspace, shapeOf(size, static_cast<int>(size.k % 4), input, output, alpha, beta));
}

// AVX2's own kernel takes no thin product. These leave every remainder of its six rows, and end in
// whole, half and ragged panels, after one part of the sum and after several.
TEST_P(Matmul, EveryEdgeOfAThickProduct) {
  cpu::Workspace workspace(1, GetParam());
  for (Size size : {Size{2, 64, 64, 64},
                    {1, 65, 72, 67},
                    {1, 66, 65, 577},
                    {1, 67, 208, 590},
                    {2, 68, 77, 71},
                    {1, 99, 150, 1160}})
    for (int layout = 0; layout < 4; ++layout)
      for (FloatType input : kFloatTypes)
        check(workspace, shapeOf(size, layout, input, layout % 2 ? FloatType::F32 : input));
}

TEST_P(Matmul, ScalesAndAddsToAThickProduct) {
  cpu::Workspace workspace(3, GetParam());
  for (Size size : {Size{2, 70, 85, 65}, {1, 65, 100, 602}, {1, 790, 64, 64}, {1, 64, 790, 67}})
    for (FloatType type : {FloatType::F32, FloatType::BF16})
      for (auto [alpha, beta] : {std::pair(1.0F, 1.0F), {1, -0.5}, {0.25, 0}, {-0.5, 2}})
        check(workspace, shapeOf(size, static_cast<int>(size.k % 4), type, type, alpha, beta));
}

// The logits of 17,000 tokens, summed over tokens and over the vocabulary.
TEST(LargeMatmul, ReadsAnOperandOfMoreThan31Bits) {
  constexpr int64_t kTokens = 17000, kVocabulary = 128256;
  SparseTensor logits(FloatType::F32, kTokens * kVocabulary);
  logits.set(0, 1);
  logits.set(kTokens * kVocabulary - 1, 2);
  cpu::Workspace workspace(2);
  cpu::Matmuls matmuls(workspace);

  for (int layout : {0, 1}) {
    Size size = layout == 0 ? Size{1, kTokens, 1, kVocabulary} : Size{1, kVocabulary, 1, kTokens};
    std::vector<float> threes(size.k, 3), out(size.m, NAN), expected(size.m);
    MatmulArguments args = shapeOf(size, layout, FloatType::F32, FloatType::F32);
    args.a = logits.data();
    args.b = threes.data();
    args.out = out.data();
    matmuls.prepare(args);
    matmuls.run(args);

    expected.front() = 3;
    expected.back() = 6;
    EXPECT_TRUE(out == expected) << layout;
  }
}

TEST_P(Matmul, AVocabularyAlongEachAxis) {
  cpu::Workspace workspace(2, GetParam());
  for (FloatType type : {FloatType::F32, FloatType::BF16}) {
    check(workspace, shapeOf({1, 3, 128256, 4}, 2, type, type));
    check(workspace, shapeOf({1, 3, 4, 49152}, 0, type, type));
    check(workspace, shapeOf({1, 49152, 4, 3}, 1, type, FloatType::F32, 1, 1));
  }
}

TEST_P(Matmul, BitsDoNotDependOnWhereBuffersLie) {
  cpu::Workspace workspace(2, GetParam());
  cpu::Matmuls matmuls(workspace);
  for (Size size : {Size{1, 70, 90, 500}, {1, 1, 90, 500}, {1, 90, 1, 500}}) {
    for (int layout = 0; layout < 4; ++layout) {
      for (FloatType type : kFloatTypes) {
        MatmulProblem problem(shapeOf(size, layout, type, type, 1, 1));
        matmuls.prepare(problem.args);
        matmuls.run(problem.args);

        auto shifted = [&](const Tensor &tensor, int64_t shift) {
          Tensor moved(type, tensor.size() + shift);
          memcpy(elementAt(moved.data(), type, shift), tensor.data(),
                 tensor.size() * byteWidth(type));
          return moved;
        };
        Tensor a = shifted(problem.a, 1), b = shifted(problem.b, 2);
        Tensor inPlace = shifted(problem.addend, 3);
        MatmulArguments args = problem.args;
        args.a = elementAt(a.data(), type, 1);
        args.b = elementAt(b.data(), type, 2);
        args.addend = args.out = elementAt(inPlace.data(), type, 3);
        spoilScratch(workspace);
        matmuls.run(args);
        EXPECT_TRUE(inPlace == shifted(problem.out, 3)) << size.m << " " << size.n << " " << layout;
      }
    }
  }
}

TEST_P(Matmul, ReproducibleBitsDoNotDependOnTheThreads) {
  auto product = [&](const MatmulArguments &shape, int threads) {
    cpu::Workspace workspace(threads, GetParam());
    cpu::Matmuls matmuls(workspace, /*reproducible=*/true);
    MatmulProblem problem(shape);
    matmuls.prepare(problem.args);
    matmuls.run(problem.args);
    return problem.out;
  };
  for (Size size : {Size{1, 256, 256, 704}, {1, 300, 70, 900}, {2, 17, 530, 200}}) {
    for (int layout = 0; layout < 4; ++layout) {
      for (FloatType type : kFloatTypes) {
        MatmulArguments shape = shapeOf(size, layout, type, FloatType::F32);
        Tensor alone = product(shape, 1);
        for (int threads : {2, 5})
          EXPECT_TRUE(product(shape, threads) == alone)
              << size.m << " " << layout << " " << threads;
      }
    }
  }
}

TEST_P(Matmul, ScratchDoesNotGrowWithTheModel) {
  cpu::Workspace workspace(1, GetParam());
  cpu::Matmuls matmuls(workspace);
  for (Size size : {Size{1, 8192, 128256, 8192}, {1, 128256, 8192, 8192}, {1, 8192, 8192, 128256}})
    for (FloatType type : kFloatTypes)
      matmuls.prepare(shapeOf(size, 2, type, type));
  EXPECT_LT(workspace.scratchBytesPerThread(), size_t{8} << 20);
}

TEST_P(Matmul, StartsNoThreadsOfItsOwn) {
  auto threads = [] {
    return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
  };
  cpu::Workspace workspace(1, GetParam());
  auto before = threads();
  check(workspace, shapeOf({1, 200, 200, 200}, 0, FloatType::F32, FloatType::F32));
  EXPECT_LE(threads(), before);
}

TEST_P(Matmul, RefusesMisuse) {
  cpu::Workspace workspace(1, GetParam());
  cpu::Matmuls matmuls(workspace);
  MatmulArguments args = shapeOf({1, 2, 2, 0}, 0, FloatType::F32, FloatType::F32);
  EXPECT_THROW(matmuls.prepare(args), Error);
  EXPECT_THROW(matmuls.run(args), std::logic_error);
}

} // namespace
} // namespace zerocc::kernels::test
