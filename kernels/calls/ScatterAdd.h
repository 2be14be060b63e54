// destination[indices[i], :] += updates[i, :], in order of i: the gradient of a lookup.

#ifndef ZEROCC_KERNELS_CALLS_SCATTERADD_H
#define ZEROCC_KERNELS_CALLS_SCATTERADD_H

#include "kernels/Call.h"

namespace zerocc::kernels {

class ScatterAddCall final : public CallDefinition {
public:
  ScatterAddCall()
      : CallDefinition({.inputs = {{"destination", Accepts::Float32},
                                   {"indices", Accepts::Int32},
                                   {"updates"}},
                        .outputs = {{"result", Accepts::Float32}},
                        .updatesInPlace = "destination"}) {}

  static ScatterAddArguments arguments(const Call &call) {
    const Operand &table = call["result"], &updates = call["updates"];
    return {.destination = static_cast<float *>(table.address),
            .indices = call.address<int32_t>("indices"),
            .updates = updates.address,
            .rows = table.shape[0],
            .count = call["indices"].elements(),
            .width = table.shape[1],
            .updateType = floatType(updates.type)};
  }

  /// Of the table it reads and writes only the rows that get an update.
  Work work(const Call &call) const override {
    const Operand &updates = call["updates"];
    return {.bytes = updates.bytes() + 2.0 * sizeof(float) * updates.elements()};
  }

  /// A step has one for each table, which the op's layer already tells apart.
  std::string describe(const Call &call) const override { return {}; }
  Work reportedWork(const Call &call) const override { return {}; }

private:
  Refusal checkShapes(const Call &call) const override {
    const Shape &table = call["destination"].shape;
    Shape expected = call["indices"].shape;
    if (table.size() == 2)
      expected.push_back(table[1]);

    if (table.size() != 2 || call["updates"].shape != expected)
      return "needs a matrix, and one row of its width for each index";
    return {};
  }
};

} // namespace zerocc::kernels

#endif // ZEROCC_KERNELS_CALLS_SCATTERADD_H
