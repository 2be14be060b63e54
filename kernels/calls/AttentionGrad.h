// The gradients of attention's query, key and value, from that of its output.

#ifndef ZEROCC_KERNELS_CALLS_ATTENTIONGRAD_H
#define ZEROCC_KERNELS_CALLS_ATTENTIONGRAD_H

#include "kernels/calls/Attention.h"

namespace zerocc::kernels {

class AttentionGradCall final : public AttentionCall {
public:
  AttentionGradCall()
      : AttentionCall({{"query"},
                       {"key"},
                       {"value"},
                       {"output"},
                       {"log_sum_exp", Accepts::Float32},
                       {"d_output"}},
                      {{"d_query"}, {"d_key"}, {"d_value"}}) {}

  static AttentionGradArguments gradArguments(const Call &call) {
    return {.forward = arguments(call),
            .dOut = call.address("d_output"),
            .dq = call.address("d_query"),
            .dk = call.address("d_key"),
            .dv = call.address("d_value"),
            .delta = static_cast<float *>(call.workspace.address)};
  }

  /// Our own kernels keep `delta` there: a float32 for each query.
  int64_t leastWorkspaceBytes(const Call &call) const override {
    return call["log_sum_exp"].bytes();
  }

private:
  /// It computes the scores again, and then four gradients.
  double productsOverForward() const override { return 2.5; }

  Refusal checkShapes(const Call &call) const override {
    if (Refusal refusal = AttentionCall::checkShapes(call); !refusal.empty())
      return refusal;

    for (std::string name : {"output", "query", "key", "value"})
      if (!haveSameType(call["d_" + name], call[name]))
        return fmt::format("needs a `d_{0}` of the type of `{0}`", name);
    return {};
  }
};

} // namespace zerocc::kernels

#endif // ZEROCC_KERNELS_CALLS_ATTENTIONGRAD_H
