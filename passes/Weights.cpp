// Lists a module's stacks and its other parameters.

#include "passes/Weights.h"

using namespace mlir;
using namespace zerocc;

SmallVector<Weight> zerocc::weightsOf(ModuleOp module) {
  SymbolTable symbols(module);
  SmallVector<Weight> weights;
  for (Operation &op : module.getOps()) {
    if (auto stack = dyn_cast<graph::StackOp>(op))
      weights.push_back({stack.getSymNameAttr(), stack.getType(), stack.lookupParameters(symbols)});
    else if (auto parameter = dyn_cast<graph::ParameterOp>(op);
             parameter && !parameter.getStacked())
      weights.push_back({parameter.getSymNameAttr(), parameter.getType(), {parameter}});
  }
  return weights;
}
