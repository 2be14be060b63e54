// A matrix in FP8, as it lies or transposed or both, and the scale that decodes it.

#ifndef ZEROCC_KERNELS_CALLS_CASTFP8_H
#define ZEROCC_KERNELS_CALLS_CASTFP8_H

#include "kernels/Call.h"
#include "kernels/Error.h"
#include "kernels/Float8Arguments.h"

namespace zerocc::kernels {

class CastFp8Call final : public CallDefinition {
public:
  CastFp8Call()
      : CallDefinition(
            {.inputs = {{"input"}, {"largest", Accepts::Float32}},
             .outputs = {{"scale", Accepts::Float32},
                         {.name = "result", .types = Accepts::Fp8, .optional = true},
                         {.name = "transposed", .types = Accepts::Fp8, .optional = true}}}) {}

  static CastFp8Arguments arguments(const Call &call) {
    const Operand &input = call["input"];
    return {.input = input.address,
            .largest = call.address<float>("largest"),
            .scale = call.address<float>("scale"),
            .result = call.address<uint8_t>("result"),
            .transposed = call.address<uint8_t>("transposed"),
            .rows = input.shape[0],
            .columns = input.shape[1],
            .inputType = floatType(input.type),
            .type = call[call.find("result") ? "result" : "transposed"].type};
  }

  Work work(const Call &call) const override { return {.bytes = call.operandBytes()}; }

  std::string describe(const Call &call) const override {
    return fmt::format("{}->{} {}{}", typeName(call["input"]), typeName(arguments(call).type),
                       call.find("result") ? "N" : "", call.find("transposed") ? "T" : "");
  }

private:
  Refusal checkShapes(const Call &call) const override {
    const Shape &input = call["input"].shape;
    if (input.size() != 2 || input[1] % kFp8Multiple != 0)
      return fmt::format("needs a matrix whose columns are a multiple of {}", kFp8Multiple);
    if (call["largest"].shape != Shape{1} || call["scale"].shape != Shape{1})
      return "needs `largest` and `scale` of one element";

    const Operand *result = call.find("result"), *transposed = call.find("transposed");
    if (!result && !transposed)
      return "needs `result`, `transposed` or both";
    if (result && transposed && result->type != transposed->type)
      return "needs `result` and `transposed` of one element type";

    if (result && result->shape != input)
      return "needs `result` of the input's shape";
    if (transposed && transposed->shape != Shape{input[1], paddedForFp8(input[0])})
      return fmt::format("needs `transposed` of {} x {}", input[1], paddedForFp8(input[0]));
    return {};
  }
};

} // namespace zerocc::kernels

#endif // ZEROCC_KERNELS_CALLS_CASTFP8_H
