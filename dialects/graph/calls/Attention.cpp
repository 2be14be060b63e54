// What passes ask of `graph.attention` and `graph.attention_grad`: the derivative and the
// precision.

#include "dialects/graph/Backward.h"

using namespace mlir;
using namespace zerocc::graph;

void AttentionOp::differentiate(Backward &b) {
  ValueRange inputs = getOperands().take_front(3);
  auto gradients = AttentionGradOp::create(
      b, inputs.getTypes(), getQuery(), getKey(), getValue(), getOutput(), getLogSumExp(),
      b.cotangent(getOutput()), getSegments(), getKeys(), getScale(), getCausal(), getWindow(),
      getDropout(), getSalt(), getTiled(), getSoftcap());
  for (auto [input, gradient] : llvm::zip_equal(inputs, gradients.getResults()))
    b.contribute(input, [&] { return gradient; });
}

static Precision precisionInAttention(StringRef name) {
  return name == "log_sum_exp" ? Precision::Statistic : Precision::Training;
}

Precision AttentionOp::getPrecision(StringRef name) { return precisionInAttention(name); }
Precision AttentionGradOp::getPrecision(StringRef name) { return precisionInAttention(name); }

bool AttentionOp::addTo(Value) { return false; }
bool AttentionGradOp::addTo(Value) { return false; }
