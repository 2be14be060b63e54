// `zero-recompute`: repeats forward ops where the backward pass needs their results.

#include "passes/Passes.h"
#include "passes/Utilities.h"

namespace zerocc {
#define GEN_PASS_DEF_ZERORECOMPUTE
#include "passes/Passes.h.inc"
} // namespace zerocc

using namespace mlir;
using namespace zerocc;
using namespace zerocc::zero;

/// A read for a repeated op takes the gather that was planned for the repeat.
static void useSecondFetch(Operation *source) {
  for (auto [second, first] :
       {std::pair(kRepeatFetchAttr, kFetchAttr), {kRepeatLeadAttr, kLeadAttr}}) {
    first.take(source);
    if (std::optional<int64_t> planned = second.take(source))
      first.set(source, *planned);
  }
}

namespace {

/// Tiles are written where they are joined, so those that are computed again are joined again.
class TileJoiner {
public:
  /// Call it once `original` has run again, with `repeated` up to date.
  void joinIfComplete(Operation *original, OpBuilder builder, IRMapping &repeated) {
    for (Value tile : original->getResults()) {
      while (tile.hasOneUse() && isa<graph::ReshapeOp>(*tile.user_begin()))
        tile = tile.user_begin()->getResult(0);

      Operation *join = tile.hasOneUse() ? *tile.user_begin() : nullptr;
      if (!joinsTiles(join) || ++tilesDone[join] < join->getNumOperands())
        continue;

      Operation *again = builder.clone(*join);
      copySources(again, [&](Value value) { return repeated.lookupOrDefault(value); });
      repeated.map(join->getResults(), again->getResults());
    }
  }

private:
  DenseMap<Operation *, unsigned> tilesDone;
};

} // namespace

static void recompute(Block &block) {
  DenseMap<int64_t, SmallVector<Operation *>> repeatsBefore;
  SmallVector<std::pair<Operation *, Operation *>> repeats;
  IRMapping repeated;
  TileJoiner joiner;
  auto lookup = [&](Value value) { return repeated.lookupOrDefault(value); };
  int64_t index = 0;
  for (Operation &op : block) {
    if (!isCompute(&op))
      continue;
    if (std::optional<int64_t> before = kRecomputeAttr.take(&op))
      repeatsBefore[*before].push_back(&op);

    for (Operation *original : repeatsBefore.lookup(index++)) {
      Operation *again = OpBuilder(&op).clone(*original);
      repeats.emplace_back(original, again);
      copySources(again, lookup, useSecondFetch);
      repeated.map(original->getResults(), again->getResults());
      joiner.joinIfComplete(original, OpBuilder(&op), repeated);
    }

    // From here on, ops use the second results, so that the first can be freed.
    if (!repeated.getValueMap().empty())
      copySources(&op, lookup);
  }
  eraseDeadOps(block);

  // An op whose first run has gone has only moved, and is no extra work.
  DenseSet<Operation *> remaining(llvm::from_range, llvm::make_pointer_range(block));
  for (auto [original, again] : repeats)
    if (remaining.contains(original) && remaining.contains(again))
      kRepeatAttr.set(again);
}

namespace {

struct Recompute : zerocc::impl::ZeroRecomputeBase<Recompute> {
  void runOnOperation() override {
    for (func::FuncOp function : getOperation().getOps<func::FuncOp>())
      for (Block &block : function)
        recompute(block);
  }
};

} // namespace
