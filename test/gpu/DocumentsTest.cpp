// The kernel that describes packed documents, alone, so that races are looked for in it.

#include "kernels/cuda/Documents.h"
#include "kernels/cuda/Queue.h"
#include "test/gpu/Mirror.h"

#include <gmock/gmock.h>

namespace zerocc::kernels::test {
namespace {

using testing::ElementsAre;

TEST(PackedDocuments, GetTheSlotsOfTheRowsThatFitWhole) {
  constexpr int64_t kRows = 3, kLength = 700, kSlots = 5;
  std::vector<int32_t> segments;
  for (auto [id, length] : {std::pair(1, 1), {2, 699}, {1, 700}, {1, 300}, {2, 300}, {3, 100}})
    segments.insert(segments.end(), length, id);

  int32_t firstRow = -1;
  std::vector<int32_t> lengths(kSlots);
  std::vector<int64_t> queries(kSlots + 1), keys(kSlots + 1), statistics(kSlots + 1);
  cuda::FindDocumentsArguments args{segments.data(),
                                    kRows,
                                    kLength,
                                    kSlots,
                                    &firstRow,
                                    lengths.data(),
                                    {queries.data(), 4},
                                    {keys.data(), 2},
                                    {statistics.data(), 1}};

  Mirror mirror;
  mirror.redirect(args.segments, kRows * kLength * sizeof(int32_t));
  mirror.redirect(args.firstRow, sizeof(int32_t));
  mirror.redirect(args.lengths, kSlots * sizeof(int32_t));
  for (cuda::DocumentStarts *starts : {&args.queries, &args.keys, &args.statistics})
    mirror.redirect(starts->elements, (kSlots + 1) * sizeof(int64_t));
  mirror.run(cuda::taskOf(cuda::launchesFor(args), nullptr));

  EXPECT_EQ(firstRow, 2);
  EXPECT_THAT(lengths, ElementsAre(1, 699, 700, 0, 0));
  EXPECT_THAT(statistics, ElementsAre(0, 1, 700, 1400, 1400, 1400));
  EXPECT_THAT(keys, ElementsAre(0, 2, 1400, 2800, 2800, 2800));
  EXPECT_THAT(queries, ElementsAre(0, 4, 2800, 5600, 5600, 5600));
}

} // namespace
} // namespace zerocc::kernels::test
