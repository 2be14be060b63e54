// `sched.call`, the one command for every library call. The kernel's definition has the rules.

#include "dialects/graph/LibraryCall.h"
#include "dialects/sched/Sched.h"

using namespace mlir;
using namespace zerocc;
using graph::NamedValue;

static SmallVector<NamedValue> withNames(ValueRange buffers, ArrayAttr names) {
  SmallVector<NamedValue> named;
  for (auto [name, buffer] : llvm::zip_equal(names.getAsValueRange<StringAttr>(), buffers))
    named.push_back({name, buffer});
  return named;
}

static SmallVector<Value> valuesOf(ArrayRef<NamedValue> operands) {
  return llvm::map_to_vector(operands, [](NamedValue operand) { return operand.value; });
}

static ArrayAttr namesOf(Builder builder, ArrayRef<NamedValue> operands) {
  return builder.getStrArrayAttr(
      llvm::map_to_vector(operands, [](NamedValue operand) { return operand.name; }));
}

static ArrayRef<NamedAttribute> optionsOf(sched::CallOp call) {
  return call.getOptions() ? call.getOptions()->getValue() : ArrayRef<NamedAttribute>();
}

void sched::CallOp::build(OpBuilder &builder, OperationState &state, StringRef kernel,
                          ArrayRef<NamedValue> inputs, ArrayRef<NamedValue> outputs,
                          ArrayRef<NamedAttribute> options, Value workspace) {
  build(builder, state, kernel, valuesOf(inputs), namesOf(builder, inputs), valuesOf(outputs),
        namesOf(builder, outputs),
        options.empty() ? DictionaryAttr() : builder.getDictionaryAttr(options), workspace);
}

SmallVector<NamedValue> sched::CallOp::getNamedInputs() {
  return withNames(getInputs(), getInputNames());
}

SmallVector<NamedValue> sched::CallOp::getNamedOutputs() {
  return withNames(getOutputs(), getOutputNames());
}

Value sched::CallOp::findInput(StringRef name) {
  for (NamedValue input : getNamedInputs())
    if (input.name == name)
      return input.value;
  return {};
}

void sched::CallOp::setAddend(Value buffer) {
  assert(getDefinition().signature.accumulates && !findInput(graph::kAddendInput));
  SmallVector<NamedValue> inputs = getNamedInputs();
  inputs.push_back({graph::kAddendInput, buffer});
  getInputsMutable().append(buffer);
  setInputNamesAttr(namesOf(Builder(getContext()), inputs));

  // It had nothing to scale so far, and must not scale this.
  NamedAttrList options(optionsOf(*this));
  if (options.erase("beta"))
    setOptionsAttr(options.getDictionary(getContext()));
}

const kernels::CallDefinition &sched::CallOp::getDefinition() {
  return *kernels::findCall(getKernel());
}

kernels::Call sched::CallOp::describe() {
  return graph::CallParts{getKernel(), getNamedInputs(), getNamedOutputs(), optionsOf(*this)}
      .describe();
}

LogicalResult sched::CallOp::verify() {
  if (getInputs().size() != getInputNames().size() ||
      getOutputs().size() != getOutputNames().size())
    return emitOpError("needs a name for each input and output");

  auto askKernel = [&] {
    return graph::CallParts{getKernel(), getNamedInputs(), getNamedOutputs(), optionsOf(*this)}
        .verify(*this);
  };
  if (failed(graph::AcceptedCalls::verifyOnce(*this, askKernel)))
    return failure();

  StringRef updated = getDefinition().signature.updatesInPlace;
  if (!updated.empty() && findInput(updated) != getOutputs().front())
    return emitOpError("updates `") << updated << "` in place, so that must be its first output";
  return success();
}
