// DPO and its variants, KTO and the loss of a reward model. Autodiff does the rest.

#include "compiler/import/Objectives.h"

#include "runtime/base/Error.h"

#include <fmt/format.h>

using namespace mlir;

namespace zerocc {
namespace {

using graph::TensorBuilder;

/// -ln(sigmoid(x)), which overflows for no x and has its true slope at 0.
Value logisticLoss(TensorBuilder &b, Value x) {
  Value isNegative = b.less(x, 0.0);
  Value tail = b.apply<math::ExpOp>(b.select(isNegative, x, b.neg(x)));
  return b.sub(b.apply<math::Log1pOp>(tail), b.select(isNegative, x, 0.0));
}

//===--- A row's score ---===//

Value logRatio(TensorBuilder &b, const Answers &rows) { return b.sub(rows.sum, rows.reference); }

Value meanLogRatio(TensorBuilder &b, const Answers &rows) {
  return b.div(logRatio(b, rows), rows.count);
}

Value meanLogProbability(TensorBuilder &b, const Answers &rows) {
  return b.div(rows.sum, rows.count);
}

//===--- A pair's loss ---===//

/// The scores of a micro-batch's pairs, as columns.
struct Pairs {
  Value chosen, rejected;
  /// Chosen minus rejected.
  Value gap;
};

Value sigmoid(TensorBuilder &b, const Pairs &pairs, const LossNumbers &numbers) {
  Value margin = b.mul(pairs.gap, numbers.beta);
  return b.add(b.mul(logisticLoss(b, margin), b.sub(1.0, numbers.smoothing)),
               b.mul(logisticLoss(b, b.neg(margin)), numbers.smoothing));
}

Value hinge(TensorBuilder &b, const Pairs &pairs, const LossNumbers &numbers) {
  Value shortfall = b.sub(1.0, b.mul(pairs.gap, numbers.beta));
  return b.select(b.less(shortfall, 0.0), 0.0, shortfall);
}

Value ipo(TensorBuilder &b, const Pairs &pairs, const LossNumbers &numbers) {
  Value miss = b.sub(pairs.gap, b.div(0.5, numbers.beta));
  return b.mul(miss, miss);
}

Value orpo(TensorBuilder &b, const Pairs &pairs, const LossNumbers &numbers) {
  // The odds of an answer whose probability rounds to 1 would be infinite.
  auto logOdds = [&](Value logProbability) {
    constexpr double kHighest = -1e-10;
    Value bounded = b.select(b.less(kHighest, logProbability), kHighest, logProbability);
    return b.sub(bounded, b.apply<math::LogOp>(b.neg(b.apply<math::ExpM1Op>(bounded))));
  };

  Value chosen = logOdds(pairs.chosen), rejected = logOdds(pairs.rejected);
  return b.sub(b.mul(logisticLoss(b, b.sub(chosen, rejected)), numbers.beta), pairs.chosen);
}

Value simpo(TensorBuilder &b, const Pairs &pairs, const LossNumbers &numbers) {
  return logisticLoss(b, b.sub(b.mul(pairs.gap, numbers.beta), numbers.gamma));
}

/// A value of `--pref_loss`. A row's reward is beta times its score.
struct PairLoss {
  StringLiteral name;
  Value (*score)(TensorBuilder &, const Answers &);
  Value (*loss)(TensorBuilder &, const Pairs &, const LossNumbers &);
  bool needsReference;
};

constexpr PairLoss kPairLosses[] = {{"sigmoid", logRatio, sigmoid, true},
                                    {"hinge", logRatio, hinge, true},
                                    {"ipo", meanLogRatio, ipo, true},
                                    {"orpo", meanLogProbability, orpo, false},
                                    {"simpo", meanLogProbability, simpo, false}};

const PairLoss &pairLossNamed(StringRef name) {
  std::vector<std::string_view> known;
  for (const PairLoss &loss : kPairLosses) {
    if (loss.name == name)
      return loss;
    known.push_back(loss.name);
  }
  fail("'--pref_loss' is '{}'; make it one of {}", name.str(), fmt::join(known, ", "));
}

//===--- The stages ---===//

/// Columns of each example's loss and sign, and of each row's reward.
struct Terms {
  Value losses, signs, rewards;
};

Pairs pairsOf(TensorBuilder &b, Value column) {
  Value sides = b.reshape(column, {graph::shapeOf(column)[0] / 2, 2});
  Value chosen = b.slice(sides, 1, 0, 1), rejected = b.slice(sides, 1, 1, 1);
  return {chosen, rejected, b.sub(chosen, rejected)};
}

Terms dpo(TensorBuilder &b, const PairLoss &kind, const Answers &rows, const LossNumbers &numbers) {
  Value scores = kind.score(b, rows);
  Value losses = kind.loss(b, pairsOf(b, scores), numbers);

  Value likelihood = pairsOf(b, meanLogProbability(b, rows)).chosen;
  return {b.sub(losses, b.mul(likelihood, numbers.ftx)), pairsOf(b, rows.sign).chosen,
          b.mul(scores, numbers.beta)};
}

Terms kto(TensorBuilder &b, const Answers &rows, const LossNumbers &numbers) {
  Value ratios = logRatio(b, rows);
  Value gain = b.mul(b.sub(ratios, numbers.kl), numbers.beta);
  Value ifDesirable = b.mul(b.apply<graph::SigmoidOp>(b.neg(gain)), numbers.chosenWeight);
  Value otherwise = b.mul(b.apply<graph::SigmoidOp>(gain), numbers.rejectedWeight);

  // LLaMA-Factory takes the mean over the desirable examples, and divides it by their share.
  Value weight = b.div(numbers.ftx, b.mul(numbers.desirableShare, numbers.desirableShare));
  ifDesirable = b.sub(ifDesirable, b.mul(meanLogProbability(b, rows), weight));

  return {b.select(b.less(0.0, rows.sign), ifDesirable, otherwise), rows.sign,
          b.mul(ratios, numbers.beta)};
}

Terms rewardModel(TensorBuilder &b, const Answers &rows) {
  return {logisticLoss(b, pairsOf(b, rows.sum).gap), pairsOf(b, rows.sign).chosen, rows.sum};
}

} // namespace

bool needsReference(plan::Objective objective, StringRef pairLoss) {
  return objective == plan::Objective::Kto ||
         (objective == plan::Objective::Dpo && pairLossNamed(pairLoss).needsReference);
}

Loss preferenceLoss(TensorBuilder &b, plan::Objective objective, StringRef pairLoss,
                    const Answers &rows, const LossNumbers &numbers) {
  Terms terms = objective == plan::Objective::Dpo   ? dpo(b, pairLossNamed(pairLoss), rows, numbers)
                : objective == plan::Objective::Kto ? kto(b, rows, numbers)
                                                    : rewardModel(b, rows);

  Value isFiller = b.equal(terms.signs, 0.0);
  return {.sum = b.sumTo(b.select(isFiller, 0.0, terms.losses), {1}),
          .count = b.sumTo(b.select(isFiller, 0.0, 1.0), {1}),
          .scores = b.concat({rows.sum, terms.rewards}, 1)};
}

} // namespace zerocc
