// An FP8 matrix the other way round, since tensor cores read both factors along their depth.

#ifndef ZEROCC_KERNELS_CALLS_TRANSPOSEFP8_H
#define ZEROCC_KERNELS_CALLS_TRANSPOSEFP8_H

#include "kernels/Call.h"
#include "kernels/Error.h"
#include "kernels/Float8Arguments.h"

namespace zerocc::kernels {

class TransposeFp8Call final : public CallDefinition {
public:
  TransposeFp8Call()
      : CallDefinition(
            {.inputs = {{"input", Accepts::Fp8}}, .outputs = {{"result", Accepts::Fp8}}}) {}

  static TransposeFp8Arguments arguments(const Call &call) {
    return {.input = call.address<uint8_t>("input"),
            .result = call.address<uint8_t>("result"),
            .rows = call["input"].shape[0],
            .columns = call["input"].shape[1]};
  }

  Work work(const Call &call) const override { return {.bytes = call.operandBytes()}; }

  std::string describe(const Call &call) const override { return typeName(call["input"]); }

private:
  Refusal checkShapes(const Call &call) const override {
    const Operand &input = call["input"], &result = call["result"];
    const Shape &sides = input.shape;
    if (sides.size() != 2 || sides[0] % kFp8Multiple != 0 || sides[1] % kFp8Multiple != 0)
      return fmt::format("needs a matrix whose sides are multiples of {}", kFp8Multiple);
    if (result.type != input.type || result.shape != Shape{sides[1], sides[0]})
      return fmt::format("cannot transpose {} into {}", typeName(input), typeName(result));
    return {};
  }
};

} // namespace zerocc::kernels

#endif // ZEROCC_KERNELS_CALLS_TRANSPOSEFP8_H
