// `zero-quantize-gradients`: reduces gradients as quantised blocks (qgZ), with error feedback
// (LoCo).

#include "passes/OptionTable.h"
#include "passes/Passes.h"

namespace zerocc {
#define GEN_PASS_DEF_ZEROQUANTIZEGRADIENTS
#include "passes/Passes.h.inc"
} // namespace zerocc

using namespace mlir;
using namespace zerocc;
using namespace zerocc::zero;

/// For each all-to-all, how many ranks' terms have met once it is over. Across nodes there are two,
/// so that a node adds up its own terms before any cross the slower link.
static SmallVector<int64_t> planHops(AxesAttr mesh, int64_t ranks) {
  int64_t ranksInNode = mesh.getRanks() / mesh.groupAlong(AxisKind::Node).size;
  if (1 < ranksInNode && ranksInNode < ranks)
    return {ranksInNode, ranks};
  return {ranks};
}

namespace {

struct QuantizeGradients
    : ConfiguredPass<zerocc::impl::ZeroQuantizeGradientsBase<QuantizeGradients>> {
  explicit QuantizeGradients(const StepOptions &options = {})
      : ConfiguredPass(options, {"feedback-beta", "feedback-period"}) {}

  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    SmallVector<ReduceScatterOp> reductions;
    getOperation().walk([&](ReduceScatterOp op) { reductions.push_back(op); });

    for (ReduceScatterOp op : reductions)
      if (auto bucket = symbols.lookup<BucketOp>(op.getBucket().value_or(""));
          bucket && bucket.getQuantizedGradients())
        rewrite(op, bucket, symbols);
  }

  /// Quantised blocks cannot be added in flight, so all-to-alls and sums replace the
  /// reduce-scatter.
  void rewrite(ReduceScatterOp op, BucketOp bucket, SymbolTable &symbols) {
    ImplicitLocOpBuilder b(op.getLoc(), op);
    int64_t ranks = op.getType().count(Layout::Sharded);

    SmallVector<int64_t> hops = planHops(op.getType().getMesh(), ranks);
    Value terms = op.getSource();
    for (auto [hop, span] : llvm::enumerate(hops)) {
      FlatType type = flatTypeOf(terms)
                          .with(*bucket.getQuantizedGradients())
                          .replace(Layout::Pieces, Layout::Sharded);
      auto blocks = QuantizeOp::create(b, type, terms);

      // Before the first of two hops, the shards are transposed, so that each ends on its own rank.
      if (span < ranks) {
        blocks.setRows(ranks / span);
        blocks.setColumns(span);
      }
      if (const std::optional<ErrorFeedback> &feedback = options.extensions.feedback)
        addFeedback(blocks, *feedback, bucket, hop, symbols);

      terms = AllToAllOp::create(b, type.replaceWithin(span, Layout::Partial, Layout::Pieces),
                                 blocks, op.getBucketAttr());
    }

    // The sum that accumulates the shard can add the pieces itself.
    if (auto sum = op->hasOneUse() ? dyn_cast<SumOp>(*op->user_begin()) : SumOp();
        sum && sum.getTerm() == op.getResult()) {
      sum.getTermMutable().assign(terms);
    } else {
      op->replaceAllUsesWith(SumOp::create(b, op.getType(), terms, Value()));
    }
    op.erase();
  }

  /// Each hop of a bucket has one state for its error, which all micro-batches share.
  static void addFeedback(QuantizeOp op, ErrorFeedback feedback, BucketOp bucket, size_t hop,
                          SymbolTable &symbols) {
    constexpr unsigned kErrorBits = 8;
    std::string name = (bucket.getName() + ".feedback" + Twine(hop + 1)).str();
    if (!symbols.lookup(name)) {
      OpBuilder builder(bucket->getNextNode());
      symbols.insert(
          StateOp::create(builder, bucket.getLoc(), name, Role::Feedback, bucket.getName(),
                          op.getType().with(BlocksType::getIntegers(op.getContext(), kErrorBits))));
      op.setFirst(true);
    }

    op.setFeedback(name);
    op.setBeta(APFloat(static_cast<float>(feedback.beta)));
    op.setPeriod(feedback.resetPeriod);
  }
};

} // namespace

std::unique_ptr<Pass> zerocc::createZeroQuantizeGradients(const StepOptions &options) {
  return std::make_unique<QuantizeGradients>(options);
}
