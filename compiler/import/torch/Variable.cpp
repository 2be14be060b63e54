// Supports in-place writes, by carrying a write through a view back to its base.

#include "compiler/import/torch/Variable.h"

#include "compiler/import/torch/Scope.h"
#include "runtime/base/Error.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace zerocc::graph;

namespace zerocc::torch {

/// What the first operand of `op` must be for its result to be `part`.
static Value undo(Scope &b, Operation *op, Value part) {
  if (isa_and_present<ReshapeOp>(op))
    return b.reshape(part, shapeOf(op->getOperand(0)));
  if (auto transpose = dyn_cast_if_present<TransposeOp>(op))
    return b.transpose(part, invertPermutationVector(transpose.getPermutation()));
  // A view joins only filler to its end.
  if (auto concat = dyn_cast_if_present<ConcatOp>(op))
    return b.slice(part, concat.getAxis(), 0, shapeOf(op->getOperand(0))[concat.getAxis()]);
  auto slice = dyn_cast_if_present<SliceOp>(op);
  if (!slice)
    fail("it writes to a tensor that was detached, expanded or unfolded from another, and shares "
         "its memory; clone it first");
  Value whole = slice.getInput();
  int64_t axis = slice.getAxis(), start = slice.getStart(), end = start + shapeOf(part)[axis];
  SmallVector<Value> parts{part};
  if (start > 0)
    parts.insert(parts.begin(), b.slice(whole, axis, 0, start));
  if (end < shapeOf(whole)[axis])
    parts.push_back(b.slice(whole, axis, end, shapeOf(whole)[axis] - end));
  return b.concat(parts, axis);
}

/// `whole`, with `part` where `view` looks. The view is taken of a stand-in, which nothing folds
/// through, and undone op by op. So no operator has to say how it is written to.
static Tensor putBack(const Tensor &whole, const Variable::View &view, const Tensor &part) {
  if (part.elements() == 0)
    return whole;
  Scope &b = Scope::current();
  Value old = b.valueOf(whole);
  auto standIn = UnrealizedConversionCastOp::create(b, old.getType(), ValueRange());
  Tensor viewed = view(Scope::tensorOf(standIn.getResult(0), whole.shape));
  require(viewed.shape == part.shape && viewed.kind == part.kind);
  Value result = b.valueOf(part);
  for (Operation *op = b.valueOf(viewed).getDefiningOp(); op != standIn;
       op = op->getOperand(0).getDefiningOp())
    result = undo(b, op, result);
  standIn.getResult(0).replaceAllUsesWith(old);
  standIn.erase();
  return Scope::tensorOf(result, whole.shape);
}

Variable::Variable(Tensor value, Variable &base, View view)
    : value(std::move(value)), root(base.root), base(&base), view(std::move(view)),
      version(root->version) {}

const Tensor &Variable::read() {
  std::vector<Variable *> stale;
  for (Variable *each = this; each->version != root->version; each = each->base)
    stale.push_back(each);
  for (Variable *each : llvm::reverse(stale)) {
    each->value = each->view(each->base->value);
    each->version = root->version;
  }
  return value;
}

void Variable::write(Tensor written) {
  require(written.shape == read().shape && written.kind == value.kind);
  int64_t next = root->version + 1;
  for (Variable *each = this; each; each = each->base) {
    each->value = written;
    each->version = next;
    if (each->base)
      written = putBack(each->base->value, each->view, written);
  }
}

} // namespace zerocc::torch
