// The gradient of a table from that of the rows that were looked up in it.

#ifndef ZEROCC_KERNELS_CALLS_LOOKUPGRAD_H
#define ZEROCC_KERNELS_CALLS_LOOKUPGRAD_H

#include "kernels/Call.h"
#include "kernels/Lookups.h"

namespace zerocc::kernels {

class LookupGradCall final : public CallDefinition {
public:
  LookupGradCall()
      : CallDefinition({.inputs = {{"indices", Accepts::Int32},
                                   {"updates"},
                                   {.name = "addend", .types = Accepts::Float32, .optional = true}},
                        .outputs = {{"result"}},
                        .accumulates = true}) {}

  static LookupGradArguments arguments(const Call &call) {
    const Operand &table = call["result"], &updates = call["updates"];
    LookupGradArguments args{.indices = call.address<int32_t>("indices"),
                             .updates = updates.address,
                             .addend = call.address<float>("addend"),
                             .result = table.address,
                             .rows = table.shape[0],
                             .count = call["indices"].elements(),
                             .width = table.shape[1],
                             .updateType = floatType(updates.type),
                             .resultType = floatType(table.type)};

    if (args.resultType != FloatType::F32) {
      args.sums = static_cast<float *>(call.workspace.address);
      args.slotOfUpdate = reinterpret_cast<int32_t *>(args.sums + updates.elements());
      args.slotOfRow = args.slotOfUpdate + args.count;
    }
    return args;
  }

  /// With an addend, it touches only the rows that get an update.
  Work work(const Call &call) const override {
    const Operand &updates = call["updates"];
    int64_t written = call.find("addend") ? 0 : call["result"].bytes();
    return {.bytes = updates.bytes() + 2.0 * sizeof(float) * updates.elements() + written};
  }

  int64_t leastWorkspaceBytes(const Call &call) const override {
    constexpr int64_t kWordBytes = 4;
    if (call["result"].type == ElementType::F32)
      return 0;
    return kWordBytes *
           (call["updates"].elements() + call["indices"].elements() + call["result"].shape[0]);
  }

  /// A step has one for each table, which the op's layer already tells apart.
  std::string describe(const Call &call) const override { return {}; }

private:
  Refusal checkShapes(const Call &call) const override {
    const Shape &table = call["result"].shape;
    Shape expected = call["indices"].shape;
    if (table.size() == 2)
      expected.push_back(table[1]);

    if (table.size() != 2 || call["updates"].shape != expected)
      return "needs a matrix, and one row of its width for each index";
    if (call["indices"].elements() > INT32_MAX)
      return "needs fewer than 2^31 indices";
    if (const Operand *addend = call.find("addend");
        addend && !haveSameType(*addend, call["result"]))
      return "needs an addend of the result's type";
    return {};
  }
};

} // namespace zerocc::kernels

#endif // ZEROCC_KERNELS_CALLS_LOOKUPGRAD_H
