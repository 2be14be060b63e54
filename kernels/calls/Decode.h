// QLoRA's 4-bit weights, as floats for an ordinary matmul.

#ifndef ZEROCC_KERNELS_CALLS_DECODE_H
#define ZEROCC_KERNELS_CALLS_DECODE_H

#include "kernels/Call.h"
#include "kernels/Error.h"
#include "kernels/FourBit.h"

namespace zerocc::kernels {

class DecodeCall final : public CallDefinition {
public:
  DecodeCall()
      : CallDefinition(
            {.inputs = {{"blocks", Accepts::Bytes},
                        {.name = "groups", .types = Accepts::Float32, .optional = true}},
             .outputs = {{"result"}},
             .options = {{"fp4"}, {"group_elements", OptionKind::Integer, kGroupElements}}}) {}

  static DecodeArguments arguments(const Call &call) {
    const Operand &result = call["result"];
    return {.blocks = call.address("blocks"),
            .groups = call.address<ScaleGroup>("groups"),
            .result = result.address,
            .elements = result.elements(),
            .groupElements = call.integer("group_elements"),
            .type = floatType(result.type),
            .codebook = call.flag("fp4") ? Codebook::FP4 : Codebook::NF4};
  }

  Work work(const Call &call) const override { return {.bytes = call.operandBytes()}; }

  std::string describe(const Call &call) const override {
    return fmt::format("{}{}->{}", call.find("groups") ? "nested " : "",
                       call.flag("fp4") ? "fp4" : "nf4", typeName(call["result"]));
  }

private:
  Refusal checkShapes(const Call &call) const override {
    int64_t elements = call["result"].elements(), groupElements = call.integer("group_elements");
    if (groupElements <= 0 || groupElements % kFourBitRun != 0)
      return fmt::format("needs `group_elements` to be a positive multiple of {}", kFourBitRun);
    if (elements / kFourBitRun > INT32_MAX)
      return "needs a result of fewer than 2^37 elements";

    const Operand *groups = call.find("groups");
    int64_t blocks = (elements + kBlockElements - 1) / kBlockElements;
    int64_t bytes = fourBitType(Codebook::NF4, groups != nullptr).blockBytes();
    if (call["blocks"].shape != Shape{blocks, bytes})
      return fmt::format("needs `blocks` of {} x {} {} `groups`", blocks, bytes,
                         groups ? "with" : "without");

    int64_t count = (elements + groupElements - 1) / groupElements;
    if (groups && groups->shape != Shape{count, 2})
      return fmt::format("needs `groups` of {} x 2", count);
    return {};
  }
};

} // namespace zerocc::kernels

#endif // ZEROCC_KERNELS_CALLS_DECODE_H
