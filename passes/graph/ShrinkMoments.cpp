// `graph-shrink-moments`: chooses the parameters whose moments have 8 bits.

#include "passes/Passes.h"

namespace zerocc {
#define GEN_PASS_DEF_GRAPHSHRINKMOMENTS
#include "passes/Passes.h.inc"
} // namespace zerocc

using namespace mlir;
using namespace zerocc;
using namespace zerocc::graph;

namespace {

struct ShrinkMoments : zerocc::impl::GraphShrinkMomentsBase<ShrinkMoments> {
  void runOnOperation() override {
    constexpr int64_t kLeastElements = 4096;

    // An embedding's rare rows would be rounded to nothing beside its common ones.
    DenseSet<StringRef> embeddings;
    getOperation().walk([&](GatherOp lookup) {
      if (auto table = lookup.getTable().getDefiningOp<ReadOp>())
        embeddings.insert(table.getParameter());
    });

    for (ParameterOp parameter : getOperation().getOps<ParameterOp>())
      parameter.setSmallMoments(!parameter.getFrozen() &&
                                parameter.getType().getNumElements() >= kLeastElements &&
                                !embeddings.contains(parameter.getName()));
  }
};

} // namespace
