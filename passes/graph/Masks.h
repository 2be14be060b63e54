// Reads attention masks by their values, since every library builds them in another way.

#ifndef ZEROCC_PASSES_GRAPH_MASKS_H
#define ZEROCC_PASSES_GRAPH_MASKS_H

#include "dialects/graph/Evaluator.h"

namespace zerocc {

/// Query i sees key j if i - j is from `nearest` to `farthest`.
struct Band {
  static constexpr int64_t kUnbounded = int64_t{1} << 48;
  int64_t nearest = -kUnbounded, farthest = kUnbounded;

  /// The keys that both show.
  Band operator&(Band other) const {
    return {std::max(nearest, other.nearest), std::min(farthest, other.farthest)};
  }
};

/// A mask's last two axes are queries and keys. It has a band only if it is known while compiling,
/// and the same along its other axes.
class MaskReader {
public:
  /// Of a mask of `i1` that holds `visible` where a key is seen.
  std::optional<Band> ofCondition(mlir::Value mask, bool visible);
  /// Of one that is added to the scores, which are then multiplied by `scale`.
  std::optional<Band> ofBias(mlir::Value mask, double scale);
  /// Whether a score of `filler` times `scale` is left with no weight.
  bool hides(mlir::Value filler, double scale);

private:
  std::optional<Band> readCondition(mlir::Value mask, bool visible);
  std::optional<Band> ofComparison(mlir::arith::CmpIOp compare, bool visible);

  graph::Evaluator evaluator;
  llvm::DenseMap<std::pair<mlir::Value, int>, std::optional<Band>> conditions;
  int depth = 0;
};

} // namespace zerocc

#endif // ZEROCC_PASSES_GRAPH_MASKS_H
