// Declares the copies of PEFT's `modules_to_save`, and points the model's reads at them.

#include "passes/graph/SavedWeights.h"

#include "dialects/zero/Zero.h"
#include "passes/graph/AdapterNames.h"
#include "passes/graph/Head.h"

using namespace mlir;
using namespace zerocc;
using namespace zerocc::graph;

static ParameterOp findParameter(ModuleOp module, StringRef name) {
  for (ParameterOp parameter : module.getOps<ParameterOp>()) {
    ArrayAttr aliases = parameter.getAliasesAttr();
    if (parameter.getName() == name ||
        (aliases && llvm::is_contained(aliases.getAsValueRange<StringAttr>(), name)))
      return parameter;
  }
  return {};
}

static SmallVector<ReadOp> readsOf(func::FuncOp model, ParameterOp parameter) {
  return llvm::filter_to_vector(model.getOps<ReadOp>(), [&](ReadOp read) {
    return read.getParameter() == parameter.getName();
  });
}

/// The uses of `original` that the module with the weight `name` makes.
static SmallVector<OpOperand *> usesUnder(StringRef name, ParameterOp original,
                                          func::FuncOp model) {
  DenseSet<Operation *> heads = findHeads(model);
  SmallVector<OpOperand *> asHead, others;
  for (ReadOp read : readsOf(model, original))
    for (OpOperand &use : read->getUses())
      (heads.contains(use.getOwner()) ? asHead : others).push_back(&use);

  return name != original.getName() || others.empty() ? asHead : others;
}

LogicalResult zerocc::trainCopies(func::FuncOp model, SymbolTable &symbols,
                                  ArrayRef<std::string> names) {
  SetVector<ParameterOp> originals;
  SmallVector<StringRef> quantized;
  for (const std::string &name : names) {
    ParameterOp original = findParameter(model->getParentOfType<ModuleOp>(), name);
    if (!original)
      return emitError(model.getLoc()) << "'" << name << "' is not a weight of the model";
    if (originals.insert(original) &&
        isa_and_present<zero::BlocksType>(original.getStored().value_or(Type())))
      quantized.push_back(name);

    auto copy = cast<ParameterOp>(OpBuilder(original).clone(*original));
    copy.setSymName(savedName(name));
    copy.removeAliasesAttr();
    copy.removePiecesAttr();
    copy.removeStoredAttr();
    copy.setFrozen(false);
    copy.setAdapter(true);
    copy.setBoosted(copy.getType().getRank() == 1);
    symbols.insert(copy);

    for (OpOperand *use : usesUnder(name, original, model)) {
      OpBuilder b(use->getOwner());
      use->set(ReadOp::create(b, use->get().getLoc(), copy.getType(), copy.getName()));
    }
  }

  if (!quantized.empty())
    emitWarning(UnknownLoc::get(model.getContext()))
        << "the adapter holds '" << quantized.front() << "' in floats, so PEFT opens it only on "
        << "the model without quantisation; zerocc merge takes either";

  for (ParameterOp original : originals) {
    for (ReadOp read : readsOf(model, original))
      if (read->use_empty())
        read.erase();
    if (readsOf(model, original).empty())
      symbols.erase(original);
  }
  return success();
}
