// A plan's record of a library call, as kernels/Call.h takes it.

#ifndef ZEROCC_RUNTIME_FORMATS_CALLS_H
#define ZEROCC_RUNTIME_FORMATS_CALLS_H

#include "kernels/Call.h"
#include "runtime/formats/Plan.h"

namespace zerocc::plan {

/// Its operands are in the record's order, and have no addresses yet.
kernels::Call callOf(const Call &record);

/// The op's command, or which call it is; empty if this zerocc knows no such command.
std::string_view commandName(const Op &op);

constexpr kernels::Target kernelTarget(Target target) {
  return target == Target::Cuda ? kernels::Target::Cuda : kernels::Target::Cpu;
}

} // namespace zerocc::plan

#endif // ZEROCC_RUNTIME_FORMATS_CALLS_H
