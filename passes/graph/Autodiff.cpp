// Reverse-mode differentiation. It walks the model backwards, asks each op for its derivative, and
// adds up the terms of each gradient.

#include "dialects/graph/Backward.h"
#include "passes/Passes.h"
#include "passes/Utilities.h"
#include "passes/Weights.h"
#include "passes/graph/CheckModel.h"
#include "passes/graph/Randomness.h"

#include "mlir/IR/TypeUtilities.h"

#include <map>

namespace zerocc {
#define GEN_PASS_DEF_GRAPHAUTODIFF
#include "passes/Passes.h.inc"
} // namespace zerocc

using namespace mlir;
using namespace zerocc;
using namespace zerocc::graph;

namespace {

/// Appends the backward pass to a micro-batch function.
class ReverseSweep final : public Backward {
public:
  ReverseSweep(func::FuncOp function, ArrayRef<Weight> weights)
      : Backward(function.getLoc(), function.front().getTerminator()), body(function.front()),
        weights(weights) {
    for (const Weight &weight : weights)
      if (!weight.first().getFrozen())
        trained.insert(weight.name);
  }

  LogicalResult run(Value seed) {
    forward.insert_range(llvm::make_pointer_range(body.without_terminator()));
    for (Operation *op : forward)
      markActive(op);
    start = PhaseOp::create(*this, Phase::Backward);
    contribute(body.getTerminator()->getOperand(0), [&] { return seed; });

    for (Operation *op : llvm::reverse(forward)) {
      if (isa<ReadOp>(op) ||
          llvm::none_of(op->getResults(), [&](Value result) { return cotangents.count(result); }))
        continue;
      auto differentiable = dyn_cast<Differentiable>(op);
      if (!differentiable)
        return op->emitOpError("has no derivative; write it with other ops, or put "
                               "graph.stop_gradient on its operands");
      if (auto call = dyn_cast<LibraryCall>(op); call && failed(checkStatistics(call)))
        return failure();
      setLoc(op->getLoc());
      differentiable.differentiate(*this);
    }

    for (auto [result, again] : alternatives)
      preferRecomputed(result, again);
    handOverGradients();
    startAtHead();
    return success();
  }

  Value cotangent(Value result) override {
    Value known = cotangents.lookup(result);
    return known ? known : splat(typeOf(result), 0);
  }

  bool needs(Value operand) override { return active.contains(operand); }

  void contribute(Value operand, function_ref<Value()> part) override {
    if (!needs(operand))
      return;
    Operation *before = getInsertionPoint()->getPrevNode();
    Value term = part();
    Value &total = cotangents[operand];

    // A call that was built just now has no other user, so it may add to the total itself. That
    // pays if the total is in memory anyway: a parameter's, or the result of a matmul.
    Operation *producer = term.getDefiningOp();
    bool fresh = producer != before && producer == getInsertionPoint()->getPrevNode();
    bool isStored = operand.getDefiningOp<ReadOp>() || (total && total.getDefiningOp<MatmulOp>() &&
                                                        isa_and_present<MatmulOp>(producer));
    auto call = fresh && isStored ? dyn_cast<LibraryCall>(producer) : nullptr;
    if (!total || (call && call.addTo(total)))
      total = term;
    else
      total = add(total, term);
  }

  void recomputed(Value result, Value again) override { alternatives.emplace_back(result, again); }

private:
  void markActive(Operation *op) {
    if (auto read = dyn_cast<ReadOp>(op)) {
      // All reads of a parameter for one term become one, which collects its gradient.
      auto &terms = reads[read.getParameterAttr().getAttr()];
      Value first = terms.try_emplace(read.getTerm(), read).first->second;
      if (first != read)
        read.replaceAllUsesWith(first);
      else if (trained.contains(read.getParameterAttr().getAttr()))
        active.insert(read);
      return;
    }
    bool dependsOnActive = llvm::any_of(op->getOperands(), [&](Value v) { return needs(v); });
    if (dependsOnActive && !isa<StopGradientOp>(op))
      for (Value result : op->getResults())
        if (isa<FloatType>(getElementTypeOrSelf(result)))
          active.insert(result);
  }

  /// A gradient through a statistic would be lost without a word.
  LogicalResult checkStatistics(LibraryCall call) const {
    for (auto [name, output] : call.getNamedOutputs())
      if (call.getPrecision(name) == Precision::Statistic && cotangents.contains(output))
        return call.emitOpError("has no derivative for its ")
               << name << "; put graph.stop_gradient on that result";
    return success();
  }

  /// What depends on `result` moves behind the backward pass, unless that pass needs it.
  void preferRecomputed(Value result, Value again) {
    DenseSet<Value> dependent{result};
    SmallVector<Operation *> users;
    for (Operation &op : body.without_terminator()) {
      if (llvm::none_of(op.getOperands(), [&](Value v) { return dependent.contains(v); }))
        continue;
      if (!forward.contains(&op))
        return;
      users.push_back(&op);
      dependent.insert_range(op.getResults());
    }
    for (Operation *user : users)
      user->moveBefore(body.getTerminator());
    result.replaceAllUsesWith(again);
  }

  /// The planner repeats only forward ops, and a head that runs twice should not run a third time.
  void startAtHead() {
    for (LinearCrossEntropyOp head : body.getOps<LinearCrossEntropyOp>())
      if (head.getPerRow() && head->isBeforeInBlock(start))
        start->moveBefore(head);
  }

  void handOverGradients() {
    for (const Weight &weight : weights) {
      bool hasGradient = false;
      for (auto [term, read] : reads[weight.name]) {
        Value gradient = cotangents.lookup(read);
        if (!gradient)
          continue;
        setInsertionPointAfter(gradient.getDefiningOp() ? gradient.getDefiningOp() : start);
        GradientOp::create(*this, weight.first().getLoc(), weight.name.getValue(), gradient, term);
        hasGradient = true;
      }

      if (!hasGradient)
        for (ParameterOp parameter : weight.parameters)
          parameter.setFrozen(true);
    }
  }

  Block &body;
  ArrayRef<Weight> weights;
  DenseSet<StringAttr> trained;
  SetVector<Operation *> forward;
  Operation *start = nullptr;
  DenseMap<StringAttr, std::map<uint64_t, Value>> reads;
  DenseSet<Value> active;
  DenseMap<Value, Value> cotangents;
  SmallVector<std::pair<Value, Value>> alternatives;
};

struct Autodiff : zerocc::impl::GraphAutodiffBase<Autodiff> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    func::FuncOp train = requireFunction(module, kModelFunction, "a model must define it");
    if (!train || failed(checkModel(module, train)))
      return signalPassFailure();
    OpBuilder builder(&getContext());
    Type scalar = RankedTensorType::get({1}, builder.getF32Type());
    size_t metrics = (routingOf(train) ? 1 : 0) + (scoresOf(train) ? 1 : 0);
    if (!train.getResultTypes().drop_back(metrics).equals({scalar, scalar})) {
      emitError(train.getLoc(), "@model must return a loss sum and a count, each tensor<1xf32>");
      return signalPassFailure();
    }
    SmallVector<Weight> weights = weightsOf(module);
    for (func::FuncOp variant : variantsOf(module, kModelFunction)) {
      builder.setInsertionPointToStart(&variant.front());
      PhaseOp::create(builder, variant.getLoc(), Phase::Forward);
      if (variant == train) {
        func::FuncOp infer = train.clone();
        infer.setName(kInferFunction);
        kVariantAttr.take(infer);
        kSaltedAttr.take(infer);
        module.push_back(infer);
        removeRandomness(infer);
      }
      variant.setName((kTrainFunction + variant.getName().drop_front(kModelFunction.size())).str());
      assignSalts(variant);
      kSaltedAttr.take(variant);
      if (failed(variant.insertArgument(variant.getNumArguments(), scalar, {}, variant.getLoc())) ||
          failed(ReverseSweep(variant, weights).run(variant.getArguments().back())))
        return signalPassFailure();
      eraseDeadOps(variant.front());
    }
    if (train.getOps<GradientOp>().empty()) {
      emitError(train.getLoc(), "the loss depends on no trainable parameter; unfreeze one");
      signalPassFailure();
    }
  }
};

} // namespace
