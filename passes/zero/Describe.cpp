#include "passes/zero/Describe.h"

#include "dialects/sched/Access.h"
#include "kernels/Layout.h"
#include "passes/Costs.h"
#include "passes/Utilities.h"
#include "passes/sched/Storage.h"

using namespace mlir;
using namespace zerocc;

namespace {

class Describer {
public:
  Describer(const SymbolTable &symbols, const DenseMap<StringRef, int> &tensorOf)
      : symbols(symbols), tensorOf(tensorOf) {}

  Described run(func::FuncOp function) && {
    if (StringAttr variant = graph::kVariantAttr.get(function))
      program.description = variant.str();
    for (Operation &op : function.getOps()) {
      if (auto phase = dyn_cast<graph::PhaseOp>(op)) {
        next.backward = phase.getPhase() == graph::Phase::Backward;
      } else if (auto read = dyn_cast<graph::ReadOp>(op)) {
        next.reads.push_back(tensorOf.at(read.getParameter()));
        nextReads.push_back(read);
      } else if (auto gradient = dyn_cast<graph::GradientOp>(op)) {
        addGradient(gradient);
      } else if (isCompute(&op) || isa<func::ReturnOp>(op)) {
        addStep(&op);
      } else if (op.getNumResults() == 1) {
        addAlias(&op);
      }
    }
    return std::move(described);
  }

private:
  /// A view or a row concat is its operands' memory.
  void addAlias(Operation *op) {
    SmallVector<int, 1> parts;
    for (Value operand : op->getOperands())
      llvm::append_range(parts, activationsOf.lookup(operand));
    if (!isView(op))
      pin(parts);
    activationsOf[op->getResult(0)] = parts;
  }

  /// Keeps the producers from running again: only a step can be given their second results.
  void pin(ArrayRef<int> activations) {
    for (int activation : activations)
      program.steps[program.activations[activation].producer].repeatable = false;
  }

  void addStep(Operation *op) {
    int index = std::ssize(program.steps);
    planner::Step step = std::exchange(next, {.backward = next.backward});
    for (Value operand : op->getOperands())
      llvm::append_range(step.inputs, activationsOf.lookup(operand));
    if (isCompute(op)) {
      step.work = workOf(op, symbols);
      step.repeatable = !step.backward;
    } else {
      pin(step.inputs);
    }
    if (Value reused = reusableOperand(op)) {
      if (activationsOf.lookup(reused).empty())
        step.work.bytes += sched::bytesOf(reused);
      else
        step.reused = activationsOf[reused].front();
    }

    auto addOutput = [&](int64_t size) {
      step.outputs.push_back(std::ssize(program.activations));
      int64_t bytes = llvm::alignTo(size, kernels::kBufferAlignment);
      program.activations.push_back({bytes, index});
      return step.outputs.back();
    };
    for (Value result : op->getResults())
      activationsOf[result] = {addOutput(sched::bytesOf(result))};
    if (auto call = dyn_cast<graph::LibraryCall>(op))
      if (int64_t workspace = call.getWorkspaceBytes(targetOf(op->getParentOfType<ModuleOp>())))
        addOutput(workspace);

    program.steps.push_back(std::move(step));
    described.ops.push_back(op);
    described.reads.push_back(std::exchange(nextReads, {}));
  }

  /// A gradient's bucket holds it, and the running sums that it is made from.
  void addGradient(graph::GradientOp gradient) {
    int tensor = tensorOf.at(gradient.getParameter());
    (program.steps.empty() ? next : program.steps.back()).gradients.push_back(tensor);
    SmallVector<int, 1> parts = activationsOf.lookup(gradient.getValue());
    pin(parts);
    while (!parts.empty()) {
      planner::Activation &part = program.activations[parts.pop_back_val()];
      planner::Step &producer = program.steps[part.producer];
      part.bytes = 0;
      producer.writesGradients.push_back(tensor);
      if (producer.reused)
        parts.push_back(*producer.reused);
    }
  }

  const SymbolTable &symbols;
  const DenseMap<StringRef, int> &tensorOf;
  Described described;
  planner::Program &program = described.program;
  DenseMap<Value, SmallVector<int, 1>> activationsOf;
  planner::Step next;
  SmallVector<graph::ReadOp, 1> nextReads;
};

} // namespace

Described zerocc::describe(func::FuncOp function, const SymbolTable &symbols,
                           const DenseMap<StringRef, int> &tensorOf) {
  return Describer(symbols, tensorOf).run(function);
}
