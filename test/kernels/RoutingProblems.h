// Seeded problems for `top_k` and `group_by`, with what each must give.

#ifndef ZEROCC_TEST_KERNELS_ROUTINGPROBLEMS_H
#define ZEROCC_TEST_KERNELS_ROUTINGPROBLEMS_H

#include "kernels/calls/GroupBy.h"
#include "kernels/calls/TopK.h"
#include "test/kernels/Calls.h"
#include "test/kernels/Problems.h"

#include <bit>
#include <climits>
#include <numeric>

namespace zerocc::kernels::test {

struct TopKCase {
  int64_t rows, n, k;
};

constexpr TopKCase kTopKCases[] = {{1, 1, 1},  {37, 8, 2},   {9, 5, 5},   {150, 128, 8},
                                   {9, 60, 4}, {6, 700, 40}, {5, 70, 70}, {7, 256, 6}};

/// Of every four rows, one is random, one has ties, one has special values and one is constant.
struct TopKProblem : Pinned {
  explicit TopKProblem(const TopKCase &c)
      : c(c), values(c.rows * c.k, 7), indices(c.rows * c.k, 7) {
    const float special[] = {NAN, -NAN, INFINITY, -INFINITY, 0.F, -0.F, 0x1p-149F, -0x1p-149F};
    std::mt19937 generator(c.n);
    for (int64_t at = 0; at < c.rows * c.n; ++at) {
      int64_t row = at / c.n;
      float random = static_cast<float>(generator()) * 0x1p-31F - 1;
      const float kinds[] = {random, std::round(3 * random), special[generator() % 8],
                             special[row / 4 % 8]};
      input.push_back(kinds[row % 4]);
    }

    addOperand(call, "input", ElementType::F32, {c.rows, c.n}, input.data());
    addOperand(call, "values", ElementType::F32, {c.rows, c.k}, values.data());
    addOperand(call, "indices", ElementType::I32, {c.rows, c.k}, indices.data());
  }

  /// Compares with a stable sort in float64.
  testing::AssertionResult isRight() const {
    for (int64_t row = 0; row < c.rows; ++row) {
      const float *elements = &input[row * c.n];
      std::vector<int32_t> order(c.n);
      std::iota(order.begin(), order.end(), 0);
      std::ranges::sort(order, {}, [&](int32_t index) {
        double value = elements[index];
        return std::tuple(!std::isnan(value), std::isnan(value) ? 0 : -value, index);
      });

      for (int64_t place = 0, at = row * c.k; place < c.k; ++place, ++at)
        if (indices[at] != order[place] ||
            std::bit_cast<uint32_t>(values[at]) != std::bit_cast<uint32_t>(elements[order[place]]))
          return testing::AssertionFailure()
                 << "choice " << place << " in row " << row << " of " << c.n << " elements is "
                 << values[at] << " at " << indices[at] << ", not the one at " << order[place];
    }
    return testing::AssertionSuccess();
  }

  TopKCase c;
  std::vector<float> input, values;
  std::vector<int32_t> indices;
  Call call{.kernel = "top_k"};
};

struct GroupByCase {
  int64_t count, groups, rows, parts;
  /// The keys lie in [lowest, highest].
  int64_t lowest, highest;
};

constexpr GroupByCase kGroupByCases[] = {{1, 1, 1, 1, 0, 0},
                                         {1000, 8, 1000, 1, 0, 7},
                                         {777, 4, 777, 1, 2, 2},      // one group has all
                                         {5000, 12, 7500, 3, -3, 14}, // parts, and keys of no group
                                         {700, 300, 700, 1, 0, 299},  // some groups are empty
                                         {900, 600, 1800, 2, 250, 350}, // most are
                                         {1000, 6, 600, 2, 0, 3},       // the first part overflows
                                         {300, 5, 5, 5, 0, 4},          // each does
                                         {300, 4, 300, 1, INT_MIN, INT_MAX}}; // no key has a group

struct GroupByProblem : Pinned {
  explicit GroupByProblem(const GroupByCase &c, Target target = Target::Cuda)
      : c(c), sizes(c.groups, 7), sources(c.rows, 7), places(c.count, 7) {
    std::mt19937_64 generator(c.count);
    for (int64_t at = 0; at < c.count; ++at)
      keys.push_back(static_cast<int32_t>(c.lowest + generator() % (c.highest - c.lowest + 1)));

    for (auto [name, operand] :
         {std::pair("keys", &keys), {"sizes", &sizes}, {"sources", &sources}, {"places", &places}})
      addOperand(call, name, ElementType::I32, {std::ssize(*operand)}, operand->data());

    workspace.resize(GroupByCall().workspaceBytes(call, target), std::byte{0x55});
    call.workspace = {workspace.data(), std::ssize(workspace)};
  }

  void expectGrouped() const {
    std::vector<int32_t> order(c.count);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](int32_t index) { return std::pair(keys[index], index); });

    std::vector<int32_t> wantedSizes(c.groups), wantedSources(c.rows, -1);
    std::vector<int32_t> wantedPlaces(c.count, -1), taken(c.parts);
    for (int32_t index : order) {
      if (keys[index] < 0 || keys[index] >= c.groups)
        continue;
      int64_t part = keys[index] / (c.groups / c.parts), rowsOfPart = c.rows / c.parts;
      if (taken[part] == rowsOfPart)
        continue;

      wantedPlaces[index] = static_cast<int32_t>(part * rowsOfPart + taken[part]++);
      wantedSources[wantedPlaces[index]] = index;
      ++wantedSizes[keys[index]];
    }

    EXPECT_EQ(sizes, wantedSizes) << c.count << " keys";
    EXPECT_EQ(sources, wantedSources) << c.count << " keys";
    EXPECT_EQ(places, wantedPlaces) << c.count << " keys";
  }

  GroupByCase c;
  std::vector<int32_t> keys, sizes, sources, places;
  std::vector<std::byte> workspace;
  Call call{.kernel = "group_by", .options = {{"parts", static_cast<double>(c.parts)}}};
};

} // namespace zerocc::kernels::test

#endif // ZEROCC_TEST_KERNELS_ROUTINGPROBLEMS_H
