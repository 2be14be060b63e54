// `graph-skip-empty-rows`: spares kernels the rows that are kept only for the worst routing.

#include "passes/Passes.h"
#include "passes/Utilities.h"

namespace zerocc {
#define GEN_PASS_DEF_GRAPHSKIPEMPTYROWS
#include "passes/Passes.h.inc"
} // namespace zerocc

using namespace mlir;
using namespace zerocc;
using namespace zerocc::graph;

namespace {

/// Which rows of a matrix are needed: only those that `order` fills, or without one, all.
struct Need {
  GroupByOp order = {};
  /// How many those usually are, if a grouped matmul has said.
  int64_t expected = 0;
};

/// The op that gave `value`, before any slice or reshape.
Value origin(Value value) {
  while (isa_and_present<SliceOp, ReshapeOp>(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

/// Whether each row of a value in a kernel reaches only the same row of the results.
bool staysInRow(Value value) {
  return llvm::all_of(value.getUsers(), [&](Operation *user) {
    if (isa<YieldOp>(user))
      return true;

    // An op that keeps the number of rows and of axes does not move them.
    ArrayRef<int64_t> before = shapeOf(value), after = shapeOf(user->getResult(0));
    return (isElementwise(user) || isa<SliceOp, ConcatOp, BroadcastOp, ReduceOp>(user)) &&
           before.size() == after.size() && before[0] == after[0] && staysInRow(user->getResult(0));
  });
}

class RowSkipper {
public:
  explicit RowSkipper(ModuleOp module) : symbols(module) {}

  /// Goes backwards, so that each op knows what its users need.
  void run(Block &block) {
    for (Operation &op : llvm::reverse(block)) {
      if (!isa<LaunchOp, GroupedMatmulOp>(op))
        continue;
      Need need = needOfResults(&op);
      if (!need.order)
        continue;

      if (auto launch = dyn_cast<LaunchOp>(op)) {
        if (need.expected > 0 && need.order->isBeforeInBlock(launch))
          skipRows(launch, need);
      } else if (auto product = cast<GroupedMatmulOp>(op);
                 !product.getTransposeLhs() && groupsOf(product).order == need.order) {
        product.setSkipsRest(true);
      }
    }
  }

private:
  static Need groupsOf(GroupedMatmulOp product) {
    auto order = product.getSizes().getDefiningOp<GroupByOp>();
    if (!order || order.getSizes() != product.getSizes() || order.getParts() != 1)
      return {};
    return {order, static_cast<int64_t>(product.getExpectedRows())};
  }

  Need needOfResults(Operation *op) {
    Need all;
    for (OpOperand &use : op->getUses()) {
      Need need = needOf(use);
      ArrayRef<int64_t> shape = shapeOf(use.get());
      if (!need.order || (all.order && all.order != need.order) || shape.size() != 2 ||
          shape[0] != shapeOf(need.order.getSources())[0])
        return {};
      all = {need.order, std::max(all.expected, need.expected)};
    }
    return all;
  }

  Need needOf(OpOperand &use) {
    if (auto product = dyn_cast<GroupedMatmulOp>(use.getOwner()))
      return use.get() != product.getAddend() || product.getSkipsRest() ? groupsOf(product)
                                                                        : Need();

    auto launch = dyn_cast<LaunchOp>(use.getOwner());
    if (!launch)
      return {};
    Value input = symbols.lookup<KernelOp>(launch.getKernel()).getInputs()[use.getOperandNumber()];
    if (GroupByOp order = lookedUpBy(input, launch))
      return {order};
    return staysInRow(input) ? skipping.lookup(launch) : Need();
  }

  /// The sort whose `places` are all that a kernel looks its `input` up by, if there is one.
  static GroupByOp lookedUpBy(Value input, LaunchOp launch) {
    GroupByOp found;
    for (Operation *user : input.getUsers()) {
      auto gather = dyn_cast<GatherOp>(user);
      auto indices = gather ? dyn_cast<BlockArgument>(origin(gather.getIndices())) : nullptr;
      Value places = indices ? origin(launch.getOperand(indices.getArgNumber())) : Value();
      auto order = places ? places.getDefiningOp<GroupByOp>() : nullptr;
      if (!order || order.getPlaces() != places || (found && found != order))
        return {};
      found = order;
    }
    return found;
  }

  void skipRows(LaunchOp launch, Need need) {
    Value sources = need.order.getSources();
    KernelOp &variant = variants[{launch.getKernelAttr(), need.expected}];
    if (!variant) {
      auto kernel = symbols.lookup<KernelOp>(launch.getKernel());
      variant = kernel.clone();
      variant.setExpectedRows(need.expected);
      variant.getBody()->addArgument(sources.getType(), kernel.getLoc());
      symbols.insert(variant, kernel->getIterator());
    }

    launch.setKernel(variant.getName());
    launch.getInputsMutable().append(sources);
    skipping[launch] = need;
  }

  SymbolTable symbols;
  DenseMap<std::pair<Attribute, int64_t>, KernelOp> variants;
  DenseMap<Operation *, Need> skipping;
};

struct SkipEmptyRows : zerocc::impl::GraphSkipEmptyRowsBase<SkipEmptyRows> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    RowSkipper skipper(module);
    for (func::FuncOp function : module.getOps<func::FuncOp>())
      for (Block &block : function)
        skipper.run(block);

    DenseSet<StringRef> launched;
    module.walk([&](LaunchOp launch) { launched.insert(launch.getKernel()); });
    for (KernelOp kernel : llvm::make_early_inc_range(module.getOps<KernelOp>()))
      if (!launched.contains(kernel.getName()))
        kernel.erase();
  }
};

} // namespace
