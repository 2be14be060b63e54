// Turns `sched` commands into the plan's records.

#ifndef ZEROCC_COMPILER_EMIT_COMMANDS_H
#define ZEROCC_COMPILER_EMIT_COMMANDS_H

#include "dialects/sched/Access.h"
#include "runtime/formats/Plan_generated.h"

namespace zerocc {

plan::Span spanOf(const sched::Extent &extent);

/// Gives the plan's form of each `sched` command.
class CommandEmitter {
public:
  explicit CommandEmitter(mlir::ModuleOp module);

  /// `op` is a command, a record or a wait.
  plan::CommandUnion emit(mlir::Operation *op);

  /// The number of events emitted since the last call.
  uint32_t takeEventCount() { return std::exchange(events, decltype(events)()).size(); }

  /// The place of a parameter, a bucket or a kernel among those of its kind.
  uint32_t indexOf(mlir::Attribute symbol) const;

private:
  std::unique_ptr<plan::Span> span(mlir::Value buffer) const;
  plan::SumT sum(mlir::Value pieces, mlir::Value addend, mlir::Value out) const;
  std::vector<uint32_t> indicesOf(mlir::ArrayAttr symbols) const;

  plan::LaunchT convert(sched::LaunchOp op);
  plan::CallT convert(sched::CallOp op);
  plan::ClearT convert(sched::ClearOp op);
  plan::CopyT convert(sched::CopyOp op);
  plan::SumT convert(sched::SumOp op);
  plan::SumT convert(sched::QuantizeOp op);
  plan::BeginStepT convert(sched::BeginStepOp op);
  plan::RecordLossT convert(sched::RecordLossOp op);
  plan::PartialNormT convert(sched::PartialNormOp op);
  plan::DecideStepT convert(sched::DecideOp op);
  plan::UpdateT convert(sched::UpdateOp op);
  plan::CollectiveT convert(sched::CollectiveOp op);
  plan::ExchangeT convert(sched::ExchangeOp op);
  plan::RecordT convert(sched::RecordOp op);
  plan::WaitT convert(sched::WaitOp op);
  plan::SaveT convert(sched::SaveOp op);

  mlir::SymbolTable symbols;
  sched::Accesses accesses;
  llvm::DenseMap<mlir::StringAttr, uint32_t> indices;
  llvm::DenseMap<mlir::Value, uint32_t> events;
};

} // namespace zerocc

#endif // ZEROCC_COMPILER_EMIT_COMMANDS_H
