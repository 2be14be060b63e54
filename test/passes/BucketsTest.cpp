#include "passes/planner/Buckets.h"

#include "kernels/Layout.h"
#include "test/passes/Synthetic.h"

#include <gtest/gtest.h>

namespace zerocc::planner {
namespace {

/// Calls `check(problem, buckets)` for drawn models, stages, sizes and bounds.
template <typename Check>
void forDrawnBuckets(Check check) {
  for (int seed = 0; seed < 400; ++seed) {
    SCOPED_TRACE(seed);
    Draw draw(seed);
    Problem problem = drawProblem(draw);
    problem.options.bounds = drawBounds(draw);
    BucketSize size{.elements = int64_t{1} << draw.between(18, 28), .ramps = seed % 3 == 0};
    check(problem, makeBuckets(problem, draw.among({0, 1, 2, 3, 3}), size));
  }
}

TEST(Buckets, HoldEveryTensorOnceOnBlockBoundaries) {
  forDrawnBuckets([](const Problem &problem, const std::vector<Bucket> &buckets) {
    std::vector<int> times(problem.tensors.size());
    for (const Bucket &bucket : buckets) {
      int64_t end = 0, granule = problem.options.worldSize * kernels::kBlockElements;
      for (size_t i = 0; i < bucket.tensors.size(); ++i) {
        const Tensor &tensor = problem.tensors[bucket.tensors[i]];
        ++times[bucket.tensors[i]];
        EXPECT_EQ(tensor.kind, bucket.kind);
        EXPECT_EQ(bucket.offsets[i] % kernels::kBlockElements, 0);
        EXPECT_GE(bucket.offsets[i], end);
        end = bucket.offsets[i] + tensor.elements;
      }
      EXPECT_EQ(bucket.elements, (end + granule - 1) / granule * granule);
    }
    EXPECT_EQ(times, std::vector<int>(times.size(), 1));
  });
}

TEST(Buckets, OnlyALoneTensorExceedsABound) {
  forDrawnBuckets([](const Problem &problem, const std::vector<Bucket> &buckets) {
    for (const Bucket &bucket : buckets) {
      auto keeps = [&](std::optional<int64_t> bound) {
        return bucket.tensors.size() == 1 || bucket.elements <= bound.value_or(bucket.elements);
      };
      EXPECT_TRUE(bucket.kind == TensorKind::Frozen || keeps(problem.options.bounds.reduceBucket));
      EXPECT_TRUE(!bucket.leanest.sharded || keeps(problem.options.bounds.allGatherBucket));
      EXPECT_TRUE(bucket.leanest.residency == Residency::Always ||
                  keeps(problem.options.bounds.maxLive));
    }
  });
}

TEST(Buckets, SmallTensorsStayWholeUpToTheThresholds) {
  Problem problem = layeredProblem({.layers = 8, .width = 1024});
  auto wholeTensors = [&](SizeBounds bounds) {
    problem.options.bounds = bounds;
    size_t count = 0;
    for (const Bucket &bucket : makeBuckets(problem, 3, layerSize(problem)))
      count += bucket.leanest.residency == Residency::Always ? bucket.tensors.size() : 0;
    return count;
  };
  EXPECT_EQ(wholeTensors({}), 8);
  EXPECT_EQ(wholeTensors({.parameterPersistence = 1023}), 0);
  EXPECT_EQ(wholeTensors({.parameterPersistence = 1024}), 8);
  EXPECT_EQ(wholeTensors({.modelPersistence = 3500}), 3);
}

TEST(Buckets, ALayerIsFoundFromTheRepeatingSizes) {
  EXPECT_EQ(layerSize(layeredProblem({.layers = 8, .width = 1024})).elements,
            1024 + 6 * 1024 * 1024);
}

TEST(Buckets, ATiedTensorIsGatheredAlone) {
  std::vector<Bucket> buckets =
      makeBuckets(layeredProblem({.tied = true}), 3, {.elements = 1 << 30, .ramps = false});
  EXPECT_EQ(buckets.front().tensors, std::vector{0});
}

} // namespace
} // namespace zerocc::planner
