#include "passes/sched/Placement.h"

#include "test/passes/Synthetic.h"

#include <gtest/gtest.h>

namespace zerocc::sched {
namespace {

constexpr int64_t kAlignment = 256;

void expectSound(const std::vector<Lifetime> &buffers, const Placement &placement) {
  int64_t peak = 0;
  for (size_t i = 0; i < buffers.size(); ++i) {
    const Lifetime &buffer = buffers[i];
    int64_t begin = placement.offsets[i], end = begin + buffer.bytes, live = 0;
    EXPECT_TRUE(begin >= 0 && begin % kAlignment == 0 && end <= placement.bytes) << i;
    for (size_t j = 0; j < buffers.size(); ++j) {
      if (buffers[j].first > buffer.first || buffers[j].last < buffer.first)
        continue;
      live += buffers[j].bytes;
      int64_t other = placement.offsets[j];
      ASSERT_TRUE(i == j || end <= other || other + buffers[j].bytes <= begin) << i << ", " << j;
    }
    peak = std::max(peak, live);
  }
  EXPECT_EQ(placement.peakBytes, peak);
}

TEST(Placement, NoBuffersNeedNoBytes) { EXPECT_EQ(place({}).bytes, 0); }

TEST(Placement, BothEndsOfALifetimeCount) {
  Lifetime early{.bytes = 512, .first = 0, .last = 3};
  Placement touching = place({early, {.bytes = 256, .first = 3, .last = 5}});
  EXPECT_EQ(touching.bytes, 768);
  EXPECT_EQ(touching.peakTime, 3);
  EXPECT_EQ(place({early, {.bytes = 256, .first = 4, .last = 5}}).bytes, 512);
}

TEST(Placement, LiveBuffersNeverOverlap) {
  for (int seed = 0; seed < 200; ++seed) {
    SCOPED_TRACE(seed);
    Draw draw(seed);
    std::vector<Lifetime> buffers(draw.between(1, 120));
    for (Lifetime &buffer : buffers) {
      int64_t first = draw.between(0, 60);
      buffer = {.bytes = kAlignment * draw.between(1, draw.among({4, 1000})),
                .first = first,
                .last = first + draw.between(0, draw.among({2, 60}))};
    }
    expectSound(buffers, place(buffers));
  }
}

TEST(Placement, TrainingStepsPackNearTheirPeak) {
  for (int seed = 0; seed < 30; ++seed) {
    SCOPED_TRACE(seed);
    Draw draw(seed);
    planner::Program program = planner::layeredProblem({.layers = draw.between(16, 40)}).train[0];
    std::vector<Lifetime> buffers;
    for (int op = 0; op < std::ssize(program.ops); ++op) {
      for (int input : program.ops[op].inputs)
        buffers[input].last = op;
      for (int output : program.ops[op].outputs)
        buffers.push_back({.bytes = program.activations[output].bytes, .first = op, .last = op});
    }
    // Gathered weights and packed gradients, which live for a few steps each.
    for (int64_t op = 0; op < std::ssize(program.ops); op += draw.between(2, 4))
      buffers.push_back({.bytes = kAlignment * draw.between(1, 40'000),
                         .first = op,
                         .last = op + draw.between(1, 8)});
    Placement placement = place(buffers);
    expectSound(buffers, placement);
    EXPECT_LE(placement.bytes, 1.03 * placement.peakBytes);
  }
}

} // namespace
} // namespace zerocc::sched
