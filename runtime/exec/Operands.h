// Turns a plan's commands into arguments for one rank: spans become addresses.

#ifndef ZEROCC_RUNTIME_EXEC_OPERANDS_H
#define ZEROCC_RUNTIME_EXEC_OPERANDS_H

#include "runtime/Communicator.h"
#include "runtime/exec/Arena.h"

namespace zerocc::runtime {

class Operands {
public:
  Operands(const plan::Plan &plan, const Arena &arena, int rank)
      : plan(plan), arena(arena), rank(rank) {}

  LaunchArguments of(const plan::Launch &launch) const;
  Work of(const plan::Clear &clear) const;
  Work of(const plan::Copy &copy, int64_t trip) const;
  kernels::Call of(const plan::Call &record) const;
  kernels::SumArguments of(const plan::Sum &sum) const;
  kernels::BeginStepArguments of(const plan::BeginStep &begin) const;
  kernels::RecordLossArguments of(const plan::RecordLoss &loss, int64_t trip) const;
  kernels::PartialNormArguments of(const plan::PartialNorm &norm) const;
  kernels::DecideStepArguments of(const plan::DecideStep &decide) const;
  kernels::UpdateArguments of(const plan::Update &update) const;
  CollectiveArguments of(const plan::Collective &collective) const;
  ExchangeArguments of(const plan::Exchange &exchange) const;

private:
  template <typename T = std::byte>
  T *at(const plan::Span *span) const {
    return arena.address<T>(span);
  }

  const plan::Plan &plan;
  const Arena &arena;
  int rank;
};

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_EXEC_OPERANDS_H
