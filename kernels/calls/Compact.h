// Moves the elements that are not negative to the front: the labels of a micro-batch.

#ifndef ZEROCC_KERNELS_CALLS_COMPACT_H
#define ZEROCC_KERNELS_CALLS_COMPACT_H

#include "kernels/Call.h"
#include "kernels/Lookups.h"

namespace zerocc::kernels {

class CompactCall final : public CallDefinition {
public:
  CompactCall()
      : CallDefinition({.inputs = {{"input", Accepts::Int32}},
                        .outputs = {{"kept", Accepts::Int32},
                                    {"sources", Accepts::Int32},
                                    {"places", Accepts::Int32}}}) {}

  static CompactArguments arguments(const Call &call) {
    return {.input = call.address<int32_t>("input"),
            .kept = call.address<int32_t>("kept"),
            .sources = call.address<int32_t>("sources"),
            .places = call.address<int32_t>("places"),
            .count = call["input"].elements()};
  }

  Work work(const Call &call) const override { return {.bytes = call.operandBytes()}; }

  std::string describe(const Call &call) const override { return {}; }

private:
  Refusal checkShapes(const Call &call) const override {
    const Operand &input = call["input"];
    for (const Operand &operand : call.operands)
      if (operand.shape.size() != 1 || !haveSameType(operand, input))
        return "needs vectors of one length";
    return input.elements() <= INT32_MAX ? "" : "needs fewer than 2^31 elements";
  }
};

} // namespace zerocc::kernels

#endif // ZEROCC_KERNELS_CALLS_COMPACT_H
