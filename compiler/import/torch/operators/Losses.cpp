// Losses, and the distances that they are made of.

#include "compiler/import/torch/Operators.h"

namespace zerocc::torch {
namespace {

enum Reduction { None, Mean, Sum };

Tensor reduced(C c, T losses) {
  int64_t reduction = c.integer("reduction", Mean);
  return reduction == None ? losses : reduction == Mean ? average(losses) : total(losses);
}

/// A row of scores for each target, and which targets count how much.
struct Classes {
  explicit Classes(C c)
      : scores(asMatrix(moveAxes(c.x(), {c.x().rank() > 1}, {-1}))),
        targets(reshape(c.y(), {scores.size(0)})), ignored(c.integer("ignore_index", -100)),
        counts(unequal(targets, ignored)), weights(counts) {
    expectIndices(targets, 0, scores.size(1) - 1, ignored);
    if (c.has("weight"))
      weights = where(counts, take(c.tensor("weight"), 0, targets), 0);
  }

  /// The negative log-likelihood of each target.
  Tensor losses(T logProbabilities) const {
    Tensor isTarget = equal(iota(scores.shape, 1), reshape(targets, {scores.size(0), 1}));
    Tensor picked = reshape(sumAlong(where(isTarget, logProbabilities, 0), 1), targets.shape);
    return where(counts, -picked * weights, 0);
  }

  /// A micro-batch may have no target though its step has some, so that mean is 0 and not NaN.
  Tensor reduce(C c, T losses) const {
    if (c.integer("reduction", Mean) == None)
      return reshape(losses, c.shape());
    if (c.integer("reduction", Mean) == Sum)
      return total(losses);
    Tensor count = total(weights);
    return total(losses) / where(equal(count, 0), 1, count);
  }

  Tensor scores, targets;
  int64_t ignored;
  Tensor counts, weights;
};

Tensor crossEntropyOfProbabilities(C c, double smoothing) {
  int64_t axis = c.x().rank() > 1;
  c.skip({"ignore_index"});
  Tensor targets = c.y() * (1 - smoothing) + smoothing / static_cast<double>(c.x().size(axis));
  if (c.has("weight"))
    targets = targets * along(c.tensor("weight"), c.x(), axis);
  return reduced(c, -sumAlong(logSoftmax(c.x(), axis) * targets, axis));
}

Tensor crossEntropyLoss(C c) {
  double smoothing = c.number("label_smoothing", 0);
  if (c.y().kind == Kind::Float)
    return crossEntropyOfProbabilities(c, smoothing);
  Classes rows(c);
  if (smoothing == 0 && !c.has("weight") && c.integer("reduction", Mean) != None)
    return rows.reduce(c, crossEntropy(rows.scores, rows.ignored < 0
                                                        ? rows.targets
                                                        : where(rows.counts, rows.targets, -1)));
  Tensor logProbabilities = logSoftmax(rows.scores, 1), losses = rows.losses(logProbabilities);
  if (smoothing == 0)
    return rows.reduce(c, losses);
  Tensor spread = reshape(mean(logProbabilities * c.tensor("weight", 1), {1}), losses.shape);
  return rows.reduce(c, losses * (1 - smoothing) - where(rows.counts, spread, 0) * smoothing);
}

Tensor negativeLogLikelihood(C c) {
  Classes rows(c);
  return rows.reduce(c, rows.losses(rows.scores));
}

Tensor binaryCrossEntropy(C c) {
  auto boundedLog = [](T p) { return where(equal(p, 0), -100, log(where(equal(p, 0), 1, p))); };
  Tensor losses = (c.y() - 1) * boundedLog(1 - c.x()) - c.y() * boundedLog(c.x());
  return reduced(c, losses * c.tensor("weight", 1));
}

Tensor binaryCrossEntropyWithLogits(C c) {
  Tensor positives = c.y() * c.tensor("pos_weight", 1) * logSigmoid(c.x());
  return reduced(c, ((c.y() - 1) * logSigmoid(-c.x()) - positives) * c.tensor("weight", 1));
}

Tensor smoothL1(C c, double beta) {
  Tensor error = c.x() - c.y();
  return beta == 0 ? abs(error)
                   : where(abs(error) < beta, error * error * (0.5 / beta), abs(error) - beta / 2);
}

Tensor divergence(C c) {
  return reduced(c, c.flag("log_target") ? exp(c.y()) * (c.y() - c.x())
                                         : xlogy(c.y(), c.y()) - c.y() * c.x());
}

Tensor cosineSimilarity(C c) {
  Shape shape = commonShape(c.x().shape, c.y().shape), axes{c.integer("dim", 1)};
  auto unit = [&](T x) {
    Tensor whole = expand(x, shape), length = vectorNorm(whole, 2, axes);
    // PyTorch raises a short length to `eps` without telling autograd.
    return whole / (length + detach(atLeast(length, c.number("eps", 1e-8)) - length));
  };
  return sum(unit(c.x()) * unit(c.y()), axes);
}

Tensor cosineEmbeddingLoss(C c) {
  auto squared = [](T x) { return sumAlong(x * x, -1) + 1e-12; };
  Tensor target = c.tensor("target");
  Tensor cosine = sumAlong(c.x() * c.y(), -1) / sqrt(squared(c.x()) * squared(c.y()));
  cosine = reshape(cosine, replaced(cosine.shape, cosine.rank() - 1, {}));
  return reduced(c, where(equal(target, 1), 1 - cosine, 0) +
                        where(equal(target, -1), atLeast(cosine - c.number("margin", 0), 0), 0));
}

Tensor distance(C c, T x, T y) {
  return vectorNorm(x - y + c.number("eps", 1e-6), c.number("p", 2), {-1});
}

Tensor allDistances(C c) {
  c.skip({"compute_mode"});
  Tensor x = c.x(), y = c.y();
  Tensor gaps = reshape(x, replaced(x.shape, x.axis(-1), {1, x.size(-1)})) -
                reshape(y, replaced(y.shape, y.axis(-2), {1, y.size(-2)}));
  return vectorNorm(gaps, c.number("p", 2), {-1});
}

Tensor tripletLoss(C c) {
  Tensor negative = c.tensor("negative"), far = distance(c, c.x(), negative);
  if (c.flag("swap"))
    far = minimum(far, distance(c, c.y(), negative));
  return reduced(c, atLeast(distance(c, c.x(), c.y()) - far + c.number("margin", 1), 0));
}

Tensor rankingLoss(C c) {
  return reduced(c, atLeast((c.y() - c.x()) * c.tensor("target") + c.number("margin", 0), 0));
}

} // namespace

Operators lossOperators() {
  return {
      {"cross_entropy_loss", crossEntropyLoss},
      {"nll_loss_nd", negativeLogLikelihood},
      {"binary_cross_entropy", binaryCrossEntropy},
      {"binary_cross_entropy_with_logits", binaryCrossEntropyWithLogits},
      {"mse_loss", [](C c) { return reduced(c, pow(c.x() - c.y(), 2)); }},
      {"l1_loss", [](C c) { return reduced(c, smoothL1(c, 0)); }},
      {"smooth_l1_loss", [](C c) { return reduced(c, smoothL1(c, c.number("beta", 1))); }},
      {"huber_loss",
       [](C c) { return reduced(c, smoothL1(c, c.number("delta", 1)) * c.number("delta", 1)); }},
      {"kl_div", divergence},
      {"soft_margin_loss", [](C c) { return reduced(c, -logSigmoid(c.x() * c.y())); }},
      {"margin_ranking_loss", rankingLoss},
      {"cosine_embedding_loss", cosineEmbeddingLoss},
      {"triplet_margin_loss", tripletLoss},
      {"cosine_similarity", cosineSimilarity},
      {"cdist", allDistances},
      {"pairwise_distance", [](C c) { return distance(c, c.x(), c.y()); }},
  };
}

} // namespace zerocc::torch
