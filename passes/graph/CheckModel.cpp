// Checks a model's ops, types and parameter names before anything is derived from it.

#include "passes/graph/CheckModel.h"

#include "passes/Utilities.h"

#include "llvm/Support/Regex.h"

using namespace mlir;
using namespace zerocc;
using namespace zerocc::graph;

/// Parameters share one symbol table with the entry points, buckets and globals of later passes.
static bool isReserved(StringRef name) {
  static const llvm::Regex reserved(
      R"(^(train|infer|init|step|eval|export|bucket[0-9]+(\..*)?|constant\.[0-9]+|)"
      R"((model|train)\.rows[0-9]+|step\.(hyperparameters|state|decision|scores)|)"
      R"(input\.(input_ids|targets|positions|segments|row_keys|expected_count|)"
      R"(column[0-9]+|shard|shares|lengths|mean_count|answers|numbers))$)");
  return reserved.match(name);
}

static bool isStorable(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor || !tensor.hasStaticShape() || tensor.getRank() == 0 ||
      tensor.getNumElements() == 0 || tensor.getEncoding())
    return false;
  Type element = tensor.getElementType();
  return isa<Float32Type, BFloat16Type, Float16Type>(element) || element.isSignlessInteger(32) ||
         element.isSignlessInteger(1);
}

static LogicalResult checkOp(Operation *op) {
  for (Type type : op->getResultTypes())
    if (!isStorable(type))
      return op->emitOpError("gives ") << type << "; a model's values are tensors of f32, bf16, "
                                       << "f16, i32 or i1 with a fixed shape of at least one axis";
  if (auto constant = dyn_cast<arith::ConstantOp>(op)) {
    if (!isa<DenseElementsAttr>(constant.getValue()))
      return op->emitOpError("needs its elements written out, as dense<...>");
  } else if (!isFusable(op) &&
             !isa<Differentiable, LibraryCall, ReadOp, ConstantOp, StopGradientOp>(op)) {
    return op->emitOpError("cannot be part of a model; use the tensor ops of graph, and the "
                           "elementwise ops of arith and math");
  }
  return success();
}

LogicalResult zerocc::checkModel(ModuleOp module, func::FuncOp model) {
  // First, so that a loop is blamed rather than the indices before it.
  for (Operation &op : model.front())
    if (op.getNumRegions() > 0 || isa<CallOpInterface>(op))
      return op.emitOpError("cannot be part of a model, which has no calls, loops or branches; "
                            "write its ops out in @model");
  for (Operation &op : model.front().without_terminator())
    if (failed(checkOp(&op)))
      return failure();
  for (Operation &op : module.getOps()) {
    auto parameter = dyn_cast<ParameterOp>(op);
    if (!isa<ParameterOp, StackOp>(op) && &op != model && !kVariantAttr.isOn(&op))
      return op.emitOpError("cannot stand beside @model; a model's module holds only that "
                            "function and its parameters");
    if (parameter && isReserved(parameter.getName()))
      return emitError(op.getLoc()) << "the compiler uses the name '" << parameter.getName()
                                    << "' itself; give the parameter another";
  }
  return success();
}
