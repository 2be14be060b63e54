// Compares each table and loss of a model with the range of the indices that reach it.

#include "passes/graph/CheckLookups.h"

#include "passes/Utilities.h"
#include "passes/graph/Checks.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace zerocc;
using namespace zerocc::graph;

namespace {

struct Loss {
  Operation *op;
  Value targets;
  int64_t classes;
};

} // namespace

/// The tensors that hold elements of an input, moved but not changed.
static SetVector<Value> copiesOf(func::FuncOp model, StringRef input) {
  SetVector<Value> copies;
  if (Value argument = findInput(model, input))
    copies.insert(argument);
  for (size_t next = 0; next < copies.size(); ++next)
    for (Operation *user : copies[next].getUsers())
      if (isa<ReshapeOp, SliceOp, TransposeOp, ConcatOp, BroadcastOp>(user))
        copies.insert(user->getResult(0));
  return copies;
}

static LogicalResult checkTables(func::FuncOp model, StringRef input, int64_t values) {
  SetVector<Value> copies = copiesOf(model, input);
  for (GatherOp lookup : model.getOps<GatherOp>())
    if (int64_t rows = shapeOf(lookup.getTable())[0];
        rows < values && copies.contains(lookup.getIndices()))
      return emitError(lookup.getLoc())
             << "this table has " << rows << " rows, and \"" << input << "\" has " << values
             << " values; give it a row for each, or map them to fewer first";
  return success();
}

static SmallVector<Loss> findLosses(func::FuncOp model) {
  SmallVector<Loss> losses;
  for (CrossEntropyOp op : model.getOps<CrossEntropyOp>())
    losses.push_back({op, op.getTargets(), shapeOf(op.getLogits()).back()});
  for (LinearCrossEntropyOp op : model.getOps<LinearCrossEntropyOp>())
    losses.push_back({op, op.getTargets(), shapeOf(op.getWeight()).front()});
  return losses;
}

static Check checkOf(const Loss &loss) {
  auto place = loss.op->getLoc()->findInstanceOf<FileLineColLoc>();
  std::string problem = llvm::formatv(
      "a loss gets a target past its {0} logits; correct how the model computes it", loss.classes);
  if (place)
    problem += llvm::formatv("\n  at {0}:{1}", place.getFilename().getValue(), place.getLine());
  return {loss.targets, {.most = static_cast<double>(loss.classes - 1)}, {}, problem};
}

LogicalResult zerocc::checkLookups(func::FuncOp model, int64_t vocabulary) {
  int64_t rowLength = shapeOf(findInput(model, "input_ids")).back();
  if (failed(checkTables(model, "input_ids", vocabulary)) ||
      failed(checkTables(model, "targets", vocabulary)) ||
      failed(checkTables(model, "positions", rowLength)))
    return failure();

  // Data is checked against the vocabulary, so each label has a logit only if each token does.
  SetVector<Value> labels = copiesOf(model, "targets");
  SmallVector<Check> checks;
  for (const Loss &loss : findLosses(model)) {
    if (!labels.contains(loss.targets))
      checks.push_back(checkOf(loss));
    else if (loss.classes < vocabulary)
      return emitError(loss.op->getLoc())
             << "this loss has " << loss.classes << " logits, and 'graph.vocabulary' allows "
             << vocabulary << " labels; make the two equal, or map the targets to fewer first";
  }

  Operation *results = model.front().getTerminator();
  TensorBuilder b(results->getLoc(), results);
  Value verdict = addChecks(b, model->getParentOfType<ModuleOp>(), checks);
  results->setOperand(1, reportVerdict(b, verdict, results->getOperand(1)));
  return success();
}
