// PEFT copies the whole matrix in each step to put the trained rows in. Here the matrix is used as
// it is, and what it gives for those tokens is then corrected.

#include "passes/graph/TrainedRows.h"

#include "dialects/graph/Parameters.h"
#include "dialects/graph/TensorBuilder.h"
#include "passes/graph/AdapterNames.h"

using namespace mlir;
using namespace zerocc;
using namespace zerocc::graph;

/// Each token is a comparison in a kernel.
static constexpr size_t kMostTokens = 1024;

namespace {

/// A slot is a row of the new parameter.
class TrainedRows {
public:
  TrainedRows(ParameterOp parameter, ArrayRef<int64_t> tokens)
      : parameter(parameter), tokens(tokens) {}

  /// An index outside a table gives zeros, and no gradient.
  void correct(GatherOp lookup) {
    TensorBuilder b(lookup.getLoc(), lookup->getNextNode());
    std::optional<int64_t> frozenSlot;
    if (std::optional<int64_t> row = lookup.getFrozenRow(); row && llvm::is_contained(tokens, *row))
      frozenSlot = llvm::find(tokens, *row) - tokens.begin();

    Value slots = slotsOf(b, lookup.getIndices());
    Value trained = b.gather(read(b), slots, frozenSlot);

    SmallVector<int64_t> column(shapeOf(slots));
    column.push_back(1);
    Value rows = b.select(b.less(b.reshape(slots, column), 0.0), lookup.getResult(), trained);
    lookup.getResult().replaceAllUsesExcept(rows, rows.getDefiningOp());
  }

  /// Adds what the rows' change does to the logits, through a matrix of ones and zeros that puts
  /// each slot's in its token's column.
  void correct(MatmulOp head) {
    TensorBuilder b(head.getLoc(), head->getNextNode());
    int64_t count = std::ssize(tokens), classes = shapeOf(head.getRhs())[0];
    Value original = b.gather(head.getRhs(), tokensOf(b, b.iota({count}, 0)));
    Value down = b.matmul(head.getLhs(), b.sub(read(b), original),
                          {.transposeLhs = head.getTransposeLhs(),
                           .transposeRhs = true,
                           .alpha = head.getAlpha().convertToFloat()});

    Value isOwn = b.equal(slotsOf(b, b.iota({classes, count}, 0)), b.iota({classes, count}, 1));
    Value up = b.convert(b.select(isOwn, 1.0, 0.0), elementTypeOf(down));
    Value logits = b.matmul(down, up, {.transposeRhs = true, .addend = head});
    head.getResult().replaceAllUsesExcept(logits, logits.getDefiningOp());
  }

private:
  Value read(TensorBuilder &b) {
    return ReadOp::create(b, parameter.getType(), parameter.getName());
  }

  /// -1 for the other tokens.
  Value slotsOf(TensorBuilder &b, Value ids) const {
    Value slots = b.splat(typeOf(ids), -1);
    for (auto [slot, token] : llvm::enumerate(tokens))
      slots = b.select(b.equal(ids, static_cast<double>(token)), static_cast<double>(slot), slots);
    return slots;
  }

  Value tokensOf(TensorBuilder &b, Value slots) const {
    Value ids = slots;
    for (auto [slot, token] : llvm::enumerate(tokens))
      ids = b.select(b.equal(slots, static_cast<double>(slot)), static_cast<double>(token), ids);
    return ids;
  }

  ParameterOp parameter;
  ArrayRef<int64_t> tokens;
};

} // namespace

static LogicalResult verifyTokens(ParameterOp matrix, ArrayRef<int64_t> tokens) {
  int64_t rows = matrix.getType().getDimSize(0);
  DenseSet<int64_t> seen;
  auto isGood = [&](int64_t token) {
    return token >= 0 && token < rows && seen.insert(token).second;
  };
  if (tokens.empty() || tokens.size() > kMostTokens || !llvm::all_of(tokens, isGood))
    return emitError(matrix.getLoc())
           << "the tokens to train must be 1 to " << kMostTokens << " different rows of '"
           << matrix.getName() << "'; correct the list, or train in full";
  return success();
}

LogicalResult zerocc::trainRows(func::FuncOp model, SymbolTable &symbols, StringRef matrix,
                                ArrayRef<int64_t> tokens) {
  auto frozen = symbols.lookup<ParameterOp>(matrix);
  if (!frozen || frozen.getType().getRank() != 2)
    return emitError(model.getLoc()) << "'" << matrix << "' is not a matrix of the model";
  if (failed(verifyTokens(frozen, tokens)))
    return failure();

  // Its first values are the matrix's, which the runtime copies.
  OpBuilder declarations(frozen);
  RankedTensorType type =
      frozen.getType().clone({std::ssize(tokens), frozen.getType().getDimSize(1)});
  auto parameter =
      declareParameter(declarations, frozen.getLoc(), adapterName(matrix, kTrainedRowsSuffix), type,
                       Initializer::Constant, 0);
  parameter.setAdapter(true);
  symbols.insert(parameter);

  SmallVector<OpOperand *> uses;
  for (ReadOp read : model.getOps<ReadOp>())
    if (read.getParameter() == matrix)
      llvm::append_range(uses, llvm::make_pointer_range(read->getUses()));

  TrainedRows rows(parameter, tokens);
  for (OpOperand *use : uses) {
    auto head = dyn_cast<MatmulOp>(use->getOwner());
    if (auto lookup = dyn_cast<GatherOp>(use->getOwner()))
      rows.correct(lookup);
    else if (head && use == &head.getRhsMutable() && head.getTransposeRhs())
      rows.correct(head);
    else
      return emitError(use->getOwner()->getLoc())
             << "this uses '" << matrix
             << "' as neither an embedding nor a head, so its tokens cannot be trained alone";
  }
  return success();
}
