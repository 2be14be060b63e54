// Closes in on the longest row by interpolation, since memory grows nearly in a straight line.

#include "compiler/LongestRow.h"

#include "dialects/graph/Graph.h"

using namespace mlir;

namespace zerocc {
namespace {

constexpr double kTolerance = 1.03;

struct Sample {
  int64_t length = 0;
  Need need;
};

/// Searches under one rung of the ladder.
class RowSearch {
public:
  RowSearch(ModelOfLength build, Options options, int64_t shortest, int64_t longest)
      : build(build), options(std::move(options)), shortest(shortest), longest(longest) {}

  int64_t run(int64_t first) {
    for (int64_t length = first; length > 0; length = nextLength()) {
      options.rowLength = length;
      previous = std::exchange(latest, {length, measureNeed(*build(length), options)});
      (latest.need.fits ? fitting : failing) = length;
      ++samples;
    }
    return fitting;
  }

private:
  /// Where the line through the last two samples meets the limit; or with one, the line from what
  /// no row changes.
  double interpolate() const {
    double bytes = latest.need.bytes;
    double slope = previous.length > 0
                       ? (bytes - previous.need.bytes) / (latest.length - previous.length)
                       : (bytes - latest.need.fixedBytes) / latest.length;
    return slope > 0 ? latest.length + (options.memoryLimit - bytes) / slope : longest;
  }

  /// 0 once it is done.
  int64_t nextLength() const {
    int64_t low = fitting > 0 ? std::max<int64_t>(fitting + 1, kTolerance * fitting) : shortest;
    if (fitting == longest || (failing > 0 && failing <= low))
      return 0;
    int64_t high = failing > 0 ? failing - 1 : longest;
    low = std::min(low, high);

    // A little short, so that it fits and the next sample settles it. Where the host's memory or
    // the tiles bend the line, halving is surer.
    constexpr int kMostInterpolations = 6;
    constexpr double kCaution = 0.988;
    double guess = kCaution * interpolate();
    bool isBent = samples >= kMostInterpolations || (failing > 0 && guess >= failing);
    if (isBent && failing > 0)
      guess = std::sqrt(1.0 * low * high);
    else if (isBent)
      guess = std::max(guess, 2.0 * fitting);

    int64_t length = std::clamp<double>(guess, low, high);
    return length == high || length == low ? length : std::max(low, roundDown(length));
  }

  /// To a number that a user would choose, within half a percent.
  static int64_t roundDown(int64_t length) {
    constexpr int64_t kSteps = 256;
    int64_t unit = std::max<int64_t>(1, std::bit_floor<uint64_t>(length) / kSteps);
    return length / unit * unit;
  }

  ModelOfLength build;
  Options options;
  int64_t shortest, longest;

  /// The longest that fits and the shortest that does not, or 0.
  int64_t fitting = 0, failing = 0;
  Sample previous, latest;
  int samples = 0;
};

} // namespace

int64_t findLongestRow(ModelOfLength build, const Options &options, int64_t shortest,
                       int64_t longest) {
  constexpr int64_t kFirstTokens = 1 << 17;
  OwningOpRef<ModuleOp> model = build(shortest);
  Ladder ladder(*model, options);
  ArrayRef<Options> rungs = ladder.getRungs();

  int64_t first = kFirstTokens * rungs.back().sequenceRanks.value_or(1) / options.microBatch;
  int64_t best =
      RowSearch(build, rungs.back(), shortest, longest).run(std::clamp(first, shortest, longest));

  // Whole rows need fewer checkpoints, which wins where the host has no room for those. And fewer
  // ranks to a row leave more to divide the experts.
  bool hasExperts =
      model->walk([](graph::MixtureOp) { return WalkResult::interrupt(); }).wasInterrupted();
  for (const Options &rung : llvm::reverse(rungs.drop_back())) {
    int64_t further =
        std::max<int64_t>({shortest, best + 1, static_cast<int64_t>(kTolerance * best)});
    bool mayWin = hasExperts || best == 0 || rung.sequenceRanks == rungs.back().sequenceRanks;
    if (mayWin && further <= longest)
      best = std::max(best, RowSearch(build, rung, further, longest).run(further));
  }
  return best;
}

} // namespace zerocc
