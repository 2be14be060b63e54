// Seeded problems for `lookup_grad` and `compact`, with what each must give.

#ifndef ZEROCC_TEST_KERNELS_LOOKUPPROBLEMS_H
#define ZEROCC_TEST_KERNELS_LOOKUPPROBLEMS_H

#include "kernels/calls/Compact.h"
#include "kernels/calls/LookupGrad.h"
#include "test/kernels/Calls.h"
#include "test/kernels/Problems.h"

namespace zerocc::kernels::test {

struct LookupGradCase {
  int64_t rows, count, width;
  FloatType updateType, resultType;
  Addend addend = Addend::None;
};

constexpr LookupGradCase kLookupGradCases[] = {
    {1, 1, 1, FloatType::F32, FloatType::BF16},
    {600, 90, 13, FloatType::BF16, FloatType::BF16},
    {7, 300, 264, FloatType::F16, FloatType::F16},
    {300, 40, 24, FloatType::BF16, FloatType::F32},
    {300, 40, 13, FloatType::F32, FloatType::F32, Addend::Apart},
    {9, 40, 24, FloatType::BF16, FloatType::F32, Addend::InPlace},
};

/// The result and the workspace start as NaN.
struct LookupGradProblem : Pinned {
  explicit LookupGradProblem(const LookupGradCase &c)
      : updates(Tensor::random(c.updateType, c.count * c.width, 1)),
        addend(Tensor::random(FloatType::F32, c.rows * c.width, 2)),
        result(c.addend == Addend::InPlace ? addend : Tensor(c.resultType, addend.size())),
        expected(addend.size()) {
    // Some lie outside the table, and the last row is looked up often, as padding is.
    std::mt19937 generator(c.rows);
    for (int64_t at = 0; at < c.count; ++at)
      indices.push_back(
          static_cast<int32_t>(at % 3 == 0 ? c.rows - 1 : generator() % (c.rows + 4) - 2));

    for (int64_t at = 0; at < addend.size() && c.addend != Addend::None; ++at)
      expected[at] = addend[at];
    for (int64_t at = 0; at < updates.size(); ++at)
      if (int64_t row = indices[at / c.width]; row >= 0 && row < c.rows)
        expected[row * c.width + at % c.width] += updates[at];

    addOperand(call, "indices", ElementType::I32, {c.count}, indices.data());
    addOperand(call, "updates", elementType(c.updateType), {c.count, c.width}, updates.data());
    addOperand(call, "result", elementType(c.resultType), {c.rows, c.width}, result.data());
    if (c.addend != Addend::None)
      addOperand(call, "addend", ElementType::F32, {c.rows, c.width},
                 (c.addend == Addend::InPlace ? result : addend).data());

    workspace.resize(LookupGradCall().leastWorkspaceBytes(call), std::byte{0xff});
    call.workspace = {workspace.data(), std::ssize(workspace)};
  }

  /// Each of a row's additions rounds to float32.
  double slack() const { return 0x1p-23 * static_cast<double>(indices.size()); }

  std::vector<int32_t> indices;
  Tensor updates, addend, result;
  std::vector<double> expected;
  std::vector<std::byte> workspace;
  Call call{.kernel = "lookup_grad"};
};

/// The count of elements, and the percentage of them that is kept.
constexpr std::pair<int, unsigned> kCompactCases[] = {{1, 0},     {1, 100},   {77, 50},
                                                      {512, 100}, {1000, 20}, {1000, 0}};

struct CompactProblem : Pinned {
  CompactProblem(int count, unsigned percent) : kept(count, 7), sources(kept), places(kept) {
    std::mt19937 generator(count);
    for (int at = 0; at < count; ++at)
      input.push_back(generator() % 100 < percent ? at % 50 : -100);

    for (auto [name, operand] :
         {std::pair("input", &input), {"kept", &kept}, {"sources", &sources}, {"places", &places}})
      addOperand(call, name, ElementType::I32, {count}, operand->data());
  }

  void expectCompacted() const {
    std::vector<int32_t> wantedKept, wantedSources, wantedPlaces(input.size(), -1);
    for (int32_t at = 0; at < std::ssize(input); ++at) {
      if (input[at] < 0)
        continue;
      wantedPlaces[at] = static_cast<int32_t>(wantedKept.size());
      wantedKept.push_back(input[at]);
      wantedSources.push_back(at);
    }

    wantedKept.resize(input.size(), -1);
    wantedSources.resize(input.size(), -1);
    EXPECT_EQ(kept, wantedKept);
    EXPECT_EQ(sources, wantedSources);
    EXPECT_EQ(places, wantedPlaces);
  }

  std::vector<int32_t> input, kept, sources, places;
  Call call{.kernel = "compact"};
};

} // namespace zerocc::kernels::test

#endif // ZEROCC_TEST_KERNELS_LOOKUPPROBLEMS_H
