// Answers for a library call what its kernel's definition knows: whether it is valid, what it
// costs, what it may overwrite and how much workspace it needs.

#include "dialects/graph/LibraryCall.h"

using namespace mlir;
using namespace zerocc;
using namespace zerocc::graph;

//===--- On tensors and buffers alike ---===//

/// `type` is one that a call's tensor or a buffer can hold.
static kernels::ElementType kernelTypeOf(Type type) {
  using enum kernels::ElementType;
  if (isa<Float8E4M3FNType, Float8E5M2Type>(type))
    return isa<Float8E5M2Type>(type) ? F8E5M2 : F8E4M3;
  if (isa<FloatType>(type))
    return type.isF32() ? F32 : type.isBF16() ? BF16 : F16;
  return type.isInteger(32) ? I32 : type.isInteger(64) ? I64 : I8;
}

/// A kernel takes every option as a number, and a flag as 1.
static std::optional<double> numberOf(Attribute option) {
  if (isa<UnitAttr>(option))
    return 1;
  if (auto real = dyn_cast<FloatAttr>(option))
    return real.getValueAsDouble();
  if (auto integer = dyn_cast<IntegerAttr>(option))
    return integer.getValue().roundToDouble(/*isSigned=*/!isa<BoolAttr>(option));
  return std::nullopt;
}

kernels::Call CallParts::describe() const {
  kernels::Call call{.kernel = kernel.str()};

  call.operands.reserve(inputs.size() + outputs.size());
  for (auto [name, value] : llvm::concat<const NamedValue>(inputs, outputs)) {
    auto type = cast<ShapedType>(value.getType());
    call.operands.push_back({name.str(), kernelTypeOf(type.getElementType()), type.getShape()});
  }

  call.options.reserve(options.size());
  for (NamedAttribute option : options)
    call.options.push_back({option.getName().str(), *numberOf(option.getValue())});
  return call;
}

/// The definition takes inputs and outputs as one list, but the order of a schedule rests on which
/// is which.
static LogicalResult verifyRoles(Operation *op, ArrayRef<NamedValue> operands,
                                 ArrayRef<kernels::OperandRule> rules, StringRef role) {
  for (NamedValue operand : operands)
    if (llvm::none_of(rules, [&](auto rule) { return StringRef(rule.name) == operand.name; }))
      return op->emitOpError("takes no ") << role << " `" << operand.name << "`";
  return success();
}

LogicalResult CallParts::verify(Operation *op) const {
  const kernels::CallDefinition *definition = kernels::findCall(kernel);
  if (!definition)
    return op->emitOpError("needs the kernel '") << kernel << "', which kernels/calls lacks";

  if (failed(verifyRoles(op, inputs, definition->signature.inputs, "input")) ||
      failed(verifyRoles(op, outputs, definition->signature.outputs, "output")))
    return failure();
  for (NamedAttribute option : options)
    if (!numberOf(option.getValue()))
      return op->emitOpError("needs a flag or a number for `") << option.getName().strref() << "`";

  if (kernels::Refusal refusal = definition->check(describe()); !refusal.empty())
    return op->emitOpError(refusal);
  return success();
}

LogicalResult AcceptedCalls::verifyOnce(Operation *op, function_ref<LogicalResult()> verify) {
  llvm::hash_code hash = llvm::hash_combine(op->getName(), op->hashProperties(),
                                            llvm::hash_combine_range(op->getOperandTypes()),
                                            llvm::hash_combine_range(op->getResultTypes()));
  auto *dialect = op->getContext()->getLoadedDialect<GraphDialect>();
  AcceptedCalls &accepted = *dialect->getRegisteredInterface<AcceptedCalls>();

  std::lock_guard lock(accepted.mutex);
  if (accepted.hashes.contains(hash))
    return success();
  if (failed(verify()))
    return failure();
  accepted.hashes.insert(hash);
  return success();
}

//===--- The interface ---===//

/// The op's own attributes, without those that MLIR adds to tell optional values apart.
static SmallVector<NamedAttribute> allOptionsOf(Operation *op) {
  SmallVector<NamedAttribute> options;
  for (StringAttr name : op->getName().getAttributeNames())
    if (Attribute value = op->getInherentAttr(name).value_or(nullptr);
        value && !name.getValue().ends_with("SegmentSizes"))
      options.emplace_back(name, value);
  return options;
}

static kernels::Call describe(LibraryCall call) {
  return CallParts{call.getKernelName(), call.getNamedInputs(), call.getNamedOutputs(),
                   allOptionsOf(call)}
      .describe();
}

LogicalResult graph::verifyLibraryCall(Operation *op) {
  return AcceptedCalls::verifyOnce(op, [&] {
    auto call = cast<LibraryCall>(op);
    return CallParts{call.getKernelName(), call.getNamedInputs(), call.getNamedOutputs(),
                     allOptionsOf(op)}
        .verify(op);
  });
}

const kernels::CallDefinition &LibraryCall::getDefinition() {
  return *kernels::findCall(getKernelName());
}

SmallVector<NamedAttribute> LibraryCall::getOptions() {
  SmallVector<NamedAttribute> options = allOptionsOf(*this);
  for (const kernels::OptionRule &rule : getDefinition().signature.options)
    llvm::erase_if(options, [&](NamedAttribute option) {
      return option.getName() == StringRef(rule.name) && !rule.required &&
             numberOf(option.getValue()) == rule.byDefault;
    });
  return options;
}

kernels::Work LibraryCall::getWork() { return getDefinition().work(describe(*this)); }

int64_t LibraryCall::getWorkspaceBytes(kernels::Target target) {
  return getDefinition().workspaceBytes(describe(*this), target);
}

Value LibraryCall::getInPlaceInput() {
  const kernels::Signature &signature = getDefinition().signature;
  StringRef wanted =
      signature.accumulates ? StringRef(kAddendInput) : StringRef(signature.updatesInPlace);
  for (auto [name, input] : getNamedInputs())
    if (name == wanted)
      return input;
  return {};
}
