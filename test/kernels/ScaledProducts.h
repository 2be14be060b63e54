// The call `scaled_matmul` against float64, on any target.

#ifndef ZEROCC_TEST_KERNELS_SCALEDPRODUCTS_H
#define ZEROCC_TEST_KERNELS_SCALEDPRODUCTS_H

#include "test/kernels/Calls.h"
#include "test/kernels/LowPrecision.h"

namespace zerocc::kernels::test {

struct ScaledProduct {
  int64_t m = 5, n = 16, k = 32;
  ElementType lhs = ElementType::F8E4M3, rhs = ElementType::F8E4M3;
  FloatType output = FloatType::F32;
  Addend addend = Addend::None;
  bool isBias = false, fast = false;
  float alpha = 1, beta = 1, lhsScale = 0.25F, rhsScale = 8;
};

/// Each factor has a few bits near 1, so the sums are exact even on FP8 tensor cores.
inline Codes exactFactors(int64_t count, ElementType type, uint32_t seed) {
  Codes codes = randomCodes(count, seed);
  for (uint8_t &code : codes)
    code = nearestCode((code % 7 - 3) * 0.5, type);
  return codes;
}

/// `run` runs one call, with the workspace that the compiler would plan.
void checkProduct(const ScaledProduct &p, const auto &run) {
  using enum ElementType;
  Codes lhs = exactFactors(p.m * p.k, p.lhs, 1), rhs = exactFactors(p.n * p.k, p.rhs, 2);
  Tensor lhsScale(FloatType::F32, std::vector<double>{p.lhsScale});
  Tensor rhsScale(FloatType::F32, std::vector<double>{p.rhsScale});
  Tensor addend = Tensor::random(p.output, p.isBias ? p.n : p.m * p.n, 3, 8);
  Tensor result = p.addend == Addend::InPlace ? addend : Tensor(p.output, p.m * p.n);

  std::vector<double> expected(p.m * p.n);
  for (int64_t index = 0; index < result.size(); ++index) {
    double sum = 0;
    for (int64_t inner = 0; inner < p.k; ++inner)
      sum += double{fp8ToFloat(lhs[index / p.n * p.k + inner], p.lhs)} *
             fp8ToFloat(rhs[index % p.n * p.k + inner], p.rhs);
    double term = p.addend == Addend::None ? 0 : p.beta * addend[index % addend.size()];
    expected[index] = sum * p.alpha * p.lhsScale * p.rhsScale + term;
  }

  ElementType output = elementType(p.output);
  Call call{"scaled_matmul",
            {{"lhs", p.lhs, {p.m, p.k}, lhs.data()},
             {"rhs", p.rhs, {p.n, p.k}, rhs.data()},
             {"lhs_scale", F32, {1}, lhsScale.data()},
             {"rhs_scale", F32, {1}, rhsScale.data()},
             {"result", output, {p.m, p.n}, result.data()}},
            {{"alpha", p.alpha}, {"beta", p.beta}, {"fast_accumulation", p.fast ? 1.0 : 0.0}}};
  if (p.addend != Addend::None)
    addOperand(call, "addend", output, p.isBias ? Shape{p.n} : Shape{p.m, p.n},
               p.addend == Addend::InPlace ? result.data() : addend.data());
  ASSERT_EQ(findCall(call.kernel)->check(call), "");
  run(call);

  SCOPED_TRACE(findCall("scaled_matmul")->describe(call));
  if (!std::isnan(expected[0])) {
    EXPECT_TRUE(isClose(result, expected, 1e-4));
    return;
  }
  for (int64_t index = 0; index < result.size(); ++index)
    ASSERT_TRUE(std::isnan(result[index]));
}

void checkEveryScaledProduct(const auto &run) {
  using enum ElementType;
  auto check = [&](const ScaledProduct &product) { checkProduct(product, run); };

  for (FloatType output : kFloatTypes) {
    check({.m = 1, .lhs = F8E5M2, .output = output});
    check({.rhs = F8E5M2, .output = output, .alpha = 0.5F, .beta = 3});
    check({.output = output, .addend = Addend::Apart, .alpha = 3, .beta = -2});
    check({.m = 67, .n = 80, .k = 64, .output = output, .fast = true});
    check({.m = 64,
           .n = 64,
           .k = 96,
           .lhs = F8E5M2,
           .output = output,
           .addend = Addend::InPlace,
           .rhsScale = 4});
    if (output != FloatType::F32)
      check({.output = output, .addend = Addend::Apart, .isBias = true});
  }

  check({.addend = Addend::InPlace, .lhsScale = NAN});
  check({.m = 64, .n = 64, .k = 64, .output = FloatType::BF16, .rhsScale = NAN});
}

} // namespace zerocc::kernels::test

#endif // ZEROCC_TEST_KERNELS_SCALEDPRODUCTS_H
