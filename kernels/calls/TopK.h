// The largest elements of each row, and where they are: the experts that a token chooses.

#ifndef ZEROCC_KERNELS_CALLS_TOPK_H
#define ZEROCC_KERNELS_CALLS_TOPK_H

#include "kernels/Call.h"
#include "kernels/Error.h"
#include "kernels/Routing.h"

namespace zerocc::kernels {

class TopKCall final : public CallDefinition {
public:
  TopKCall()
      : CallDefinition({.inputs = {{"input", Accepts::Float32}},
                        .outputs = {{"values", Accepts::Float32}, {"indices", Accepts::Int32}}}) {}

  static TopKArguments arguments(const Call &call) {
    return {.input = call.address<float>("input"),
            .values = call.address<float>("values"),
            .indices = call.address<int32_t>("indices"),
            .rows = call["input"].shape[0],
            .n = call["input"].shape[1],
            .k = call["values"].shape[1]};
  }

  Work work(const Call &call) const override { return {.bytes = call.operandBytes()}; }

  std::string describe(const Call &call) const override {
    TopKArguments args = arguments(call);
    return fmt::format("{} of {} in {} rows", args.k, args.n, args.rows);
  }

private:
  Refusal checkShapes(const Call &call) const override {
    const Shape &input = call["input"].shape, &values = call["values"].shape;
    if (input.size() != 2 || values.size() != 2 || values[0] != input[0])
      return "needs a matrix, and a row of values for each of its rows";
    if (call["indices"].shape != values)
      return "needs an index for each value";
    if (values[1] < 1 || values[1] > input[1])
      return fmt::format("cannot choose {} of {} elements", values[1], input[1]);
    return input[1] <= INT32_MAX ? "" : "needs rows of fewer than 2^31 elements";
  }
};

} // namespace zerocc::kernels

#endif // ZEROCC_KERNELS_CALLS_TOPK_H
