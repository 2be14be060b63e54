// Lists a module's stacks and its other parameters.

#include "passes/Weights.h"

#include "kernels/FourBit.h"

#include <numeric>

using namespace mlir;
using namespace zerocc;

int64_t Weight::groupElements() const {
  if (isa_and_present<FloatType>(stored()))
    return type.getNumElements();

  int64_t elements = kernels::kGroupElements;
  for (graph::ParameterOp parameter : parameters) {
    int64_t matrix = parameter.getMatrixType().getNumElements();
    bool isLast = parameter == parameters.back() && matrix == parameter.getType().getNumElements();
    elements = isLast ? elements : std::gcd(elements, matrix);
  }
  return elements;
}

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
