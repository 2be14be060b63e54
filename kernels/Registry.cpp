// Finds a library call's definition by its name. The build writes both lists from kernels/calls.

#include "kernels/Call.h"
#include "kernels/CallHeaders.inc"
#include "kernels/Error.h"

namespace zerocc::kernels {
namespace {

struct Registered {
  std::string_view name, title;
  const CallDefinition *definition;
  bool hasCudaKernel;
};

template <typename Definition>
const CallDefinition *instanceOf() {
  static const Definition definition;
  return &definition;
}

const std::vector<Registered> &registry() {
  static const std::vector<Registered> calls = {
#define ZEROCC_CALL(Title, name, hasCudaKernel)                                                    \
  {name, #Title, instanceOf<Title##Call>(), hasCudaKernel},
#include "kernels/Calls.inc"
#undef ZEROCC_CALL
  };
  return calls;
}

const Registered *findRegistered(std::string_view kernel) {
  for (const Registered &call : registry())
    if (call.name == kernel)
      return &call;
  return nullptr;
}

} // namespace

const CallDefinition *findCall(std::string_view kernel) {
  const Registered *call = findRegistered(kernel);
  return call ? call->definition : nullptr;
}

std::vector<std::string_view> callNames() {
  std::vector<std::string_view> names;
  for (const Registered &call : registry())
    names.push_back(call.name);
  return names;
}

std::string_view callTitle(std::string_view kernel) { return findRegistered(kernel)->title; }

Refusal CallDefinition::checkTarget(const Call &call, Target target) const {
  if (target == Target::Cpu)
    return {};
  if (!findRegistered(call.kernel)->hasCudaKernel)
    return fmt::format("{} has no kernel for a GPU; compile with --target cpu", call.kernel);
  return checkCudaLimits(call);
}

} // namespace zerocc::kernels
