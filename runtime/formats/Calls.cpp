// Turns a plan's Call record into the kernels' form of a call, and names an op's command.

#include "runtime/formats/Calls.h"

namespace zerocc::plan {

kernels::Call callOf(const Call &record) {
  kernels::Call call{.kernel = std::string(text(record.kernel())),
                     .workspace = {.bytes = static_cast<int64_t>(byteCount(record.workspace()))}};

  for (const Operand *operand : items(record.operands())) {
    auto shape = items(operand->shape());
    call.operands.push_back({std::string(text(operand->name())),
                             storedType(operand->type()).element,
                             {shape.begin(), shape.end()}});
  }
  for (const Option *option : items(record.options()))
    call.options.push_back({std::string(text(option->name())), option->value()});
  return call;
}

std::string_view commandName(const Op &op) {
  if (const Call *call = op.command_as_Call(); call && kernels::findCall(text(call->kernel())))
    return kernels::callTitle(text(call->kernel()));
  return EnumNameCommand(op.command_type());
}

} // namespace zerocc::plan
