// Mixed precision. It first puts conversions around parameters and library calls, then moves them
// so that what is stored stays in the training type.

#include "dialects/graph/TensorBuilder.h"
#include "passes/OptionTable.h"
#include "passes/Passes.h"
#include "passes/Utilities.h"

#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace zerocc {
#define GEN_PASS_DEF_GRAPHAUTOCAST
#include "passes/Passes.h.inc"
} // namespace zerocc

using namespace mlir;
using namespace zerocc;
using namespace zerocc::graph;

static void convertOperand(OpOperand &use, Type type) {
  TensorBuilder b(use.getOwner()->getLoc(), use.getOwner());
  use.set(b.convert(use.get(), type));
}

/// Changes the element type of a result; its users still see the old one.
static void retypeResult(Value result, Type type) {
  Type old = elementTypeOf(result);
  Operation *op = result.getDefiningOp();
  SmallVector<OpOperand *> uses(llvm::make_pointer_range(result.getUses()));
  result.setType(typeOf(result).clone(type));
  Value converted = TensorBuilder(op->getLoc(), op->getNextNode()).convert(result, old);
  for (OpOperand *use : uses)
    use->set(converted);
}

/// Collects the library calls whose results are terms of `gradient`.
static void findGradientTerms(Value gradient, DenseSet<Operation *> &terms) {
  SetVector<Value> reached;
  reached.insert(gradient);
  for (size_t i = 0; i < reached.size(); ++i) {
    Operation *op = reached[i].getDefiningOp();
    if (auto call = dyn_cast_if_present<LibraryCall>(op)) {
      terms.insert(op);
      if (Value earlierTerms = call.getInPlaceInput())
        reached.insert(earlierTerms);
    } else if (isa_and_present<ReshapeOp, TransposeOp, SliceOp, ConcatOp, arith::AddFOp>(op)) {
      reached.insert_range(op->getOperands());
    }
  }
}

/// The element type that `call` computes from, or null if no input takes the training type.
static Type computeTypeOf(LibraryCall call) {
  for (auto [name, input] : call.getNamedInputs())
    if (isa<FloatType>(elementTypeOf(input)) && call.getPrecision(name) == Precision::Training)
      return elementTypeOf(input);
  return {};
}

/// Applies the call's precision rule.
static void narrow(LibraryCall call, Type training, bool isGradientTerm) {
  // A model that gives a call 16-bit inputs has chosen its types itself.
  if (!isa_and_present<Float32Type>(computeTypeOf(call)))
    return;

  auto narrows = [&](NamedValue named) {
    if (!elementTypeOf(named.value).isF32())
      return false;
    Precision precision = call.getPrecision(named.name);
    return precision == Precision::Training ||
           (precision == Precision::Accumulator && !isGradientTerm);
  };
  for (auto [input, use] : llvm::zip_equal(call.getNamedInputs(), call->getOpOperands()))
    if (narrows(input))
      convertOperand(use, training);
  for (NamedValue output : call.getNamedOutputs())
    if (narrows(output))
      retypeResult(output.value, training);
}

/// The same op on narrower data: `operand` replaces its first operand.
static Value moveNarrow(PatternRewriter &rewriter, Operation *op, Value operand) {
  Operation *copy = rewriter.clone(*op);
  copy->setOperand(0, operand);
  copy->getResult(0).setType(typeOf(op->getResult(0)).clone(elementTypeOf(operand)));
  return copy->getResult(0);
}

/// Widens after moving data, not before, so that what is stored stays narrow.
static LogicalResult widenLate(arith::ExtFOp widen, PatternRewriter &rewriter) {
  auto moves = llvm::filter_to_vector(
      widen->getUsers(),
      llvm::IsaPred<ReshapeOp, SliceOp, TransposeOp, GatherOp, zero::CommunicateOp>);
  for (Operation *move : moves) {
    rewriter.setInsertionPoint(move);
    rewriter.replaceOpWithNewOp<arith::ExtFOp>(move, move->getResult(0).getType(),
                                               moveNarrow(rewriter, move, widen.getIn()));
  }
  return success(!moves.empty());
}

static LogicalResult widenAfterConcat(ConcatOp concat, PatternRewriter &rewriter) {
  SmallVector<Value> inputs;
  for (Value input : concat.getInputs()) {
    auto widen = input.getDefiningOp<arith::ExtFOp>();
    if (!widen || (!inputs.empty() && elementTypeOf(widen.getIn()) != elementTypeOf(inputs[0])))
      return failure();
    inputs.push_back(widen.getIn());
  }
  Value joined =
      ConcatOp::create(rewriter, concat.getLoc(), concat.getType().clone(elementTypeOf(inputs[0])),
                       inputs, concat.getAxis(), concat.getTiles());
  rewriter.replaceOpWithNewOp<arith::ExtFOp>(concat, concat.getType(), joined);
  return success();
}

/// `value` rounded right where it is computed, once for all who ask.
static Value roundedAtSource(PatternRewriter &rewriter, Value value, Type type, Location location) {
  for (Operation *user : value.getUsers())
    if (auto known = dyn_cast<arith::TruncFOp>(user);
        known && elementTypeOf(known) == type && known->getPrevNode() == value.getDefiningOp())
      return known;

  rewriter.setInsertionPointAfterValue(value);
  return arith::TruncFOp::create(rewriter, location, typeOf(value).clone(type), value);
}

/// Whether `op` transposes tiles that have been joined.
static bool movesTiles(Operation *op) {
  if (!isa_and_present<TransposeOp>(op))
    return false;
  while (isa_and_present<TransposeOp, ReshapeOp>(op))
    op = op->getOperand(0).getDefiningOp();
  return joinsTiles(op);
}

/// Rounds before moving data, and within a call whose result is needed in no other type.
static LogicalResult roundEarly(arith::TruncFOp round, PatternRewriter &rewriter) {
  Operation *producer = round.getIn().getDefiningOp();
  Type type = elementTypeOf(round);
  if (isa_and_present<ReshapeOp, SliceOp>(producer) || movesTiles(producer)) {
    Value input = roundedAtSource(rewriter, producer->getOperand(0), type, round.getLoc());
    rewriter.setInsertionPoint(round);
    rewriter.replaceOp(round, moveNarrow(rewriter, producer, input));
    return success();
  }

  if (joinsTiles(producer)) {
    auto concat = cast<ConcatOp>(producer);
    auto tiles = llvm::map_to_vector(concat.getInputs(), [&](Value tile) {
      return roundedAtSource(rewriter, tile, type, tile.getLoc());
    });
    rewriter.setInsertionPoint(round);
    rewriter.replaceOpWithNewOp<ConcatOp>(round, round.getType(), tiles, concat.getAxis(),
                                          /*tiles=*/true);
    return success();
  }

  // An addend would have to be rounded too, before the sum.
  auto call = dyn_cast_if_present<LibraryCall>(producer);
  if (!call || call->getNumResults() != 1 || !call->hasOneUse() ||
      (computeTypeOf(call) && computeTypeOf(call) != type) ||
      call.getPrecision(call.getNamedOutputs()[0].name) != Precision::Accumulator ||
      call.getInPlaceInput())
    return failure();
  rewriter.setInsertionPoint(call);
  Value rounded = rewriter.clone(*call)->getResult(0);
  rounded.setType(round.getType());
  rewriter.replaceOp(round, rounded);
  return success();
}

/// Whether fusion will store `value` before any kernel computes with it.
static bool isStoredAtOnce(Value value) {
  return llvm::all_of(value.getUsers(), [&](Operation *user) {
    if (isa<arith::TruncFOp>(user))
      return isStoredAtOnce(user->getResult(0));
    if (auto reshape = dyn_cast<ReshapeOp>(user))
      return shapeOf(reshape).back() != shapeOf(value).back();
    return !isFusable(user);
  });
}

/// Adds a bias within its matmul if the addition would otherwise be a kernel of its own.
static LogicalResult addBiasEarly(arith::AddFOp sum, PatternRewriter &rewriter) {
  auto narrowOf = [](Value value) {
    auto widen = value.getDefiningOp<arith::ExtFOp>();
    return widen ? Value(widen.getIn()) : Value();
  };
  auto rows = sum.getRhs().getDefiningOp<BroadcastOp>();
  Value product = narrowOf(sum.getLhs()), bias = rows ? narrowOf(rows.getInput()) : Value();
  auto matmul = product ? product.getDefiningOp<MatmulOp>() : nullptr;
  if (!matmul || !bias || matmul.getAddend() || !matmul->hasOneUse() || !sum.getLhs().hasOneUse() ||
      bias.getType() != matmul.getType().clone(shapeOf(matmul).back()) || !isStoredAtOnce(sum))
    return failure();
  Value biased = MatmulOp::create(rewriter, matmul.getLoc(), matmul.getType(), matmul.getLhs(),
                                  matmul.getRhs(), bias, matmul.getTransposeLhs(),
                                  matmul.getTransposeRhs(), matmul.getAlpha(), APFloat(1.0F));
  rewriter.replaceOpWithNewOp<arith::ExtFOp>(sum, sum.getType(), biased);
  return success();
}

namespace {

/// Leaves a widening to the call that follows it, if its kernel widens as it reads.
struct WidenInCall : OpInterfaceRewritePattern<LibraryCall> {
  using OpInterfaceRewritePattern::OpInterfaceRewritePattern;

  LogicalResult matchAndRewrite(LibraryCall call, PatternRewriter &rewriter) const override {
    for (auto [index, input] : llvm::enumerate(call.getNamedInputs())) {
      auto widen = input.value.getDefiningOp<arith::ExtFOp>();
      if (widen && call.getPrecision(input.name) == Precision::AsGiven) {
        rewriter.modifyOpInPlace(call, [&] { call->setOperand(index, widen.getIn()); });
        return success();
      }
    }
    return failure();
  }
};

struct Autocast : ConfiguredPass<zerocc::impl::GraphAutocastBase<Autocast>> {
  explicit Autocast(const StepOptions &options = {})
      : ConfiguredPass(options, {"type", "gradient-type"}) {}

  void runOnOperation() override {
    ModuleOp module = getOperation();
    Type training = floatTypeOf(options.type, &getContext());
    Type wire = floatTypeOf(options.wireType, &getContext());

    DenseSet<Operation *> gradientTerms;
    module.walk([&](GradientOp op) { findGradientTerms(op.getValue(), gradientTerms); });
    module.walk([&](Operation *op) {
      if (auto parameter = dyn_cast<ParameterOp>(op)) {
        parameter.setType(parameter.getType().clone(training));
      } else if (auto stack = dyn_cast<StackOp>(op)) {
        stack.setType(stack.getType().clone(training));
      } else if (auto read = dyn_cast<ReadOp>(op)) {
        retypeResult(read, training);
      } else if (auto gradient = dyn_cast<GradientOp>(op)) {
        convertOperand(gradient.getValueMutable(), wire);
      } else if (auto mark = dyn_cast<RelaxOp>(op)) {
        TensorBuilder b(op->getLoc(), op);
        mark.replaceAllUsesWith(b.convert(b.convert(mark.getInput(), training), b.getF32Type()));
      } else if (auto call = dyn_cast<LibraryCall>(op)) {
        narrow(call, training, gradientTerms.contains(op));
      }
    });

    RewritePatternSet patterns(&getContext());
    patterns.add(widenLate).add(widenAfterConcat).add(roundEarly).add(addBiasEarly);
    patterns.add<WidenInCall>(&getContext());
    if (failed(applyPatternsGreedily(module, std::move(patterns)))) {
      emitError(module.getLoc(),
                "moving the conversions of mixed precision did not come to an end");
      return signalPassFailure();
    }

    IRRewriter rewriter(&getContext());
    DominanceInfo dominance;
    eliminateCommonSubExpressions(rewriter, dominance, module);
  }
};

} // namespace

std::unique_ptr<Pass> zerocc::createGraphAutocast(const StepOptions &options) {
  return std::make_unique<Autocast>(options);
}
