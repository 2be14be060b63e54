// Where each `graph.*` attribute may stand, and what it must hold.

#include "dialects/graph/Graph.h"

using namespace mlir;
using namespace zerocc;
using namespace zerocc::graph;

/// It stands on an argument, not an op, so `inputNameOf` and `setInputName` reach it.
constexpr AttributeKey<StringAttr> kInputAttr{"graph.input"};

namespace {
enum class Holder { Module, Function, Argument, Other };
} // namespace

static LogicalResult verifyAttribute(Operation *op, Holder holder, NamedAttribute attribute) {
  auto integer = dyn_cast<IntegerAttr>(attribute.getValue());
  bool isPositive = integer && integer.getValue().isStrictlyPositive();
  auto list = dyn_cast<ArrayAttr>(attribute.getValue());
  bool holdsStrings = list && llvm::all_of(list, llvm::IsaPred<StringAttr>);

  bool onModule = holder == Holder::Module, onFunction = holder == Holder::Function;
  return AttributeVerifier(op, attribute)
      .allow(kInputAttr, holder == Holder::Argument, "a string on a function's argument")
      .allow(kVocabularyAttr, onModule && isPositive, "a positive i64 on a module")
      .allow(kChecksAttr, onModule && holdsStrings, "a list of strings on a module")
      .allow(kWhyTiledAttr, onModule, "a string on a module")
      .allow(kNeedsLabelsAttr, holder == Holder::Other && isPositive && op->getNumRegions() == 0,
             "a positive i64 on an op in a function")
      .allow(kAgainAttr, isa<MatmulOp>(op), "a mark on a matmul")
      .allow(kVariantAttr, onFunction, "a string on a function")
      .allow(kChunkRowsAttr, onFunction && isPositive, "a positive i64 on a function")
      .allow(kTilesAttr, onFunction && isPositive, "a positive i64 on a function")
      .allow(kSaltedAttr, onFunction, "a mark on a function")
      .allow(kAccumulationAttr, onFunction && isPositive, "a positive i64 on a function")
      .verify();
}

LogicalResult GraphDialect::verifyOperationAttribute(Operation *op, NamedAttribute attribute) {
  if (isa<ModuleOp>(op))
    return verifyAttribute(op, Holder::Module, attribute);
  return verifyAttribute(op, isa<func::FuncOp>(op) ? Holder::Function : Holder::Other, attribute);
}

LogicalResult GraphDialect::verifyRegionArgAttribute(Operation *op, unsigned, unsigned,
                                                     NamedAttribute attribute) {
  return verifyAttribute(op, Holder::Argument, attribute);
}

LogicalResult GraphDialect::verifyRegionResultAttribute(Operation *op, unsigned, unsigned,
                                                        NamedAttribute attribute) {
  return verifyAttribute(op, Holder::Other, attribute);
}

static func::FuncOp functionOf(BlockArgument argument) {
  return cast<func::FuncOp>(argument.getOwner()->getParentOp());
}

StringAttr graph::inputNameOf(BlockArgument argument) {
  return functionOf(argument).getArgAttrOfType<StringAttr>(argument.getArgNumber(),
                                                           kInputAttr.name);
}

void graph::setInputName(BlockArgument argument, StringRef name) {
  functionOf(argument).setArgAttr(argument.getArgNumber(), kInputAttr.name,
                                  StringAttr::get(argument.getContext(), name));
}

Value graph::addInput(func::FuncOp model, StringRef name, Type type) {
  // This fails only for a kind of function that cannot take the type.
  (void)model.insertArgument(model.getNumArguments(), type, {}, model.getLoc());
  setInputName(model.getArguments().back(), name);
  return model.getArguments().back();
}
