// Recognises a loss that is a mean, and splits it into its sum and its divisor.

#include "compiler/import/torch/MeanLoss.h"

#include "passes/graph/Head.h"

using namespace mlir;
using namespace zerocc::graph;

namespace zerocc::torch {
namespace {

/// Bounds each search through the arithmetic that ends in the loss.
constexpr int kMostSteps = 1024;

Value unwrapped(Value value) {
  while (isa_and_present<ReshapeOp, StopGradientOp, arith::SIToFPOp, arith::FPToSIOp>(
      value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

/// max(count, least) + offset, which is how models keep from dividing by 0.
struct Divisor {
  Value count;
  double least = 0, offset = 0;

  bool operator==(const Divisor &) const = default;
};

/// `count == 0 ? anything : count`, or `count < least ? least : count`.
std::optional<Divisor> matchChoice(arith::SelectOp choice) {
  Value count = unwrapped(choice.getFalseValue());
  Operation *test = choice.getCondition().getDefiningOp();
  if (!isa_and_present<arith::CmpFOp, arith::CmpIOp>(test) ||
      unwrapped(test->getOperand(0)) != count)
    return {};
  std::optional<double> bound = splatOf(test->getOperand(1));
  auto tests = [&](arith::CmpFPredicate ofFloats, arith::CmpIPredicate ofIntegers) {
    auto floats = dyn_cast<arith::CmpFOp>(test);
    return floats ? floats.getPredicate() == ofFloats
                  : cast<arith::CmpIOp>(test).getPredicate() == ofIntegers;
  };
  if (bound == 0 && tests(arith::CmpFPredicate::OEQ, arith::CmpIPredicate::eq))
    return Divisor{count};
  if (bound && bound == splatOf(choice.getTrueValue()) &&
      tests(arith::CmpFPredicate::OLT, arith::CmpIPredicate::slt))
    return Divisor{count, *bound};
  return {};
}

Divisor matchDivisor(Value divisor) {
  Value value = unwrapped(divisor);
  Operation *op = value.getDefiningOp();
  if (auto choice = dyn_cast_if_present<arith::SelectOp>(op))
    return matchChoice(choice).value_or(Divisor{value});
  bool adds = isa_and_present<arith::AddFOp, arith::AddIOp>(op);
  if (adds || isa_and_present<arith::MaximumFOp, arith::MaxSIOp>(op))
    for (unsigned side : {0, 1})
      if (std::optional<double> number = splatOf(op->getOperand(side)); number > 0)
        return {unwrapped(op->getOperand(1 - side)), adds ? 0 : *number, adds ? *number : 0};
  return {value};
}

/// The sum of all of `terms`, times a factor. That of a mean shrinks as the batch grows.
struct Total {
  Value terms;
  double factor = 1;
  bool isSummed = false, isMean = false;
};

Total matchTotal(Value value) {
  Total total{unwrapped(value)};
  double innermost = 1;
  while (Operation *op = total.terms.getDefiningOp()) {
    std::optional<Scaled> scaled = matchScaled(total.terms);
    for (unsigned side = 0; side < 2 && isa<arith::MulIOp>(op); ++side)
      if (std::optional<double> number = splatOf(op->getOperand(side)))
        scaled = {op->getOperand(1 - side), *number};
    if (!scaled)
      break;
    total.factor *= innermost = scaled->factor;
    total.terms = unwrapped(scaled->value);
  }
  for (ReduceOp sum;
       (sum = total.terms.getDefiningOp<ReduceOp>()) && sum.getKind() == Reduction::Sum;) {
    total.terms = unwrapped(sum.getInput());
    total.isSummed = true;
    total.isMean |= innermost == 1 / static_cast<double>(typeOf(total.terms).getNumElements());
  }
  total.isSummed |= isa_and_present<CrossEntropyOp>(total.terms.getDefiningOp());
  return total;
}

/// Rewrites a loss that is a weighted sum of means over one count, so that it divides by none.
class Numerator {
public:
  Numerator(Block &body, int64_t rows) : rows(rows) {
    onInputs.insert_range(body.getArguments());
    for (Operation &op : body) {
      for (DenseSet<Value> *set : {&onInputs, &onWeights})
        if (llvm::any_of(op.getOperands(), [&](Value each) { return set->contains(each); }))
          set->insert_range(op.getResults());
      if (isa<ReadOp>(op))
        onWeights.insert(op.getResult(0));
      if (auto division = dyn_cast<arith::DivFOp>(op); division && dividesByCount(division))
        divisions.push_back(division);
    }
  }

  bool hasCounts() const { return !divisions.empty(); }
  Divisor divisor() { return matchDivisor(divisions.back().getRhs()); }

  /// `loss` times the divisor, or null if the loss has another form.
  Value of(Value loss) {
    Scope &b = Scope::current();
    Divisor common = divisor();
    Total count = matchTotal(common.count);
    Operation *op = loss.getDefiningOp();
    if (++steps > kMostSteps || !op || count.factor <= 0 || (!count.isSummed && rows > 1))
      return {};
    // A guard is applied once, to the sum of the micro-batches' counts.
    bool isGuarded = common != Divisor{common.count};
    if (isGuarded && (count.isMean || !onInputs.contains(loss)))
      return {};
    if (!onInputs.contains(loss))
      return b.mul(loss, b.reshape(b.convert(common.count, b.getF32Type()), shapeOf(loss)));
    if (auto division = dyn_cast<arith::DivFOp>(op); llvm::is_contained(divisions, division))
      return matchDivisor(division.getRhs()) == common && addsUp(division.getLhs(), count.isMean)
                 ? division.getLhs()
                 : Value();
    SmallVector<Value> operands(op->getOperands());
    SmallVector<unsigned> terms = linearOperands(op);
    for (unsigned index : terms)
      if (operands[index] = of(operands[index]); !operands[index])
        return {};
    if (terms.empty())
      return {};
    Operation *copy = b.clone(*op);
    copy->setOperands(operands);
    return copy->getResult(0);
  }

private:
  /// In a micro-batch of one row, only a number with no axis is the batch's and not the row's.
  bool dividesByCount(arith::DivFOp division) const {
    bool hasNoAxis = division->removeAttr(Scope::kScalarDivisorAttr) != nullptr;
    return typeOf(division).getNumElements() == 1 && (hasNoAxis || rows > 1) &&
           onInputs.contains(division.getRhs()) && !onWeights.contains(division.getRhs());
  }

  /// The operands that `op` adds up, or scales by something that all micro-batches share.
  SmallVector<unsigned> linearOperands(Operation *op) const {
    if (isa_and_present<arith::AddFOp, arith::SubFOp>(op))
      return {0, 1};
    if (isa_and_present<ReshapeOp, StopGradientOp, arith::NegFOp>(op) ||
        (isa_and_present<arith::MulFOp, arith::DivFOp>(op) &&
         !onInputs.contains(op->getOperand(1))))
      return {0};
    if (isa_and_present<arith::MulFOp>(op) && !onInputs.contains(op->getOperand(0)))
      return {1};
    return {};
  }

  /// Whether a large batch would give the sum of what its micro-batches give, or else their mean.
  bool addsUp(Value value, bool asMean) {
    if (Total total = matchTotal(value); total.isSummed)
      return total.isMean == asMean;
    SmallVector<unsigned> terms = linearOperands(value.getDefiningOp());
    if (terms.empty())
      return rows == 1 && onInputs.contains(value) && !asMean;
    return ++steps <= kMostSteps && llvm::all_of(terms, [&](unsigned index) {
      return addsUp(value.getDefiningOp()->getOperand(index), asMean);
    });
  }

  int64_t rows;
  DenseSet<Value> onInputs, onWeights;
  SmallVector<arith::DivFOp> divisions;
  int steps = 0;
};

} // namespace

bool isBareSum(Value loss) {
  Total total = matchTotal(loss);
  return total.isSummed && total.factor == 1;
}

SplitLoss splitLoss(Value loss, int64_t rows, plan::ModelT &description) {
  Scope &b = Scope::current();
  auto asScalar = [&](Value number) { return b.reshape(b.convert(number, b.getF32Type()), 1); };
  Numerator numerator(*b.getBlock(), rows);
  Value sum = numerator.hasCounts() ? numerator.of(loss) : Value();
  if (!sum) {
    Value count = b.splat(b.typeFor({}, Kind::Float), static_cast<double>(rows));
    return {b.mul(asScalar(loss), count), count, {}, numerator.hasCounts()};
  }

  Divisor divisor = numerator.divisor();
  Total total = matchTotal(divisor.count);
  description.count_per_row = total.factor *
                              static_cast<double>(typeOf(total.terms).getNumElements()) /
                              static_cast<double>(rows);
  description.least_count = divisor.least;
  description.count_offset = divisor.offset;
  return {asScalar(sum), asScalar(divisor.count), divisor.count};
}

} // namespace zerocc::torch
