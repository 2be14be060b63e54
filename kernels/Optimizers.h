// What each optimizer does to one element.
//
// A kernel takes `updateCoefficients` for a block and applies `updateElement`. On a skipped step it
// instead copies the masters, or writes zeros where there are none.

#ifndef ZEROCC_KERNELS_OPTIMIZERS_H
#define ZEROCC_KERNELS_OPTIMIZERS_H

#include "kernels/Portable.h"
#include "kernels/Step.h"

#include <cmath>

namespace zerocc::kernels {

/// A step's constants, worked out in float64 and rounded once, as PyTorch does.
struct UpdateCoefficients {
  float gradientScale;
  float rate;                 // with Adam's first bias correction
  float decay, shrink;        // weight decay as a multiple for the gradient, and for the weight
  float keepFirst, takeFirst; // the shares of the old moment and of the gradient
  float keepSecond, takeSecond;
  float secondCorrection, epsilon;
  float gradientShare, momentShare; // SGD's direction
};

/// `bounds` holds `ranges` sorted [begin, end) pairs.
ZEROCC_PORTABLE bool isInRanges(const int64_t *bounds, int64_t ranges, int64_t element) {
  // An element is inside a range when an odd number of bounds are at or below it.
  int64_t low = 0, high = 2 * ranges;
  while (low < high) {
    int64_t middle = (low + high) / 2;
    if (bounds[middle] <= element)
      low = middle + 1;
    else
      high = middle;
  }
  return low % 2 == 1;
}

/// The parameters that share their coefficients, as in a PyTorch optimizer, are numbered by these
/// bits.
constexpr int kUndecayedGroup = 1, kBoostedGroup = 2, kParameterGroups = 4;

/// That of the block that starts at `element` of the bucket.
ZEROCC_PORTABLE int parameterGroup(const UpdateArguments &args, int64_t element) {
  return (isInRanges(args.undecayed, args.undecayedRanges, element) ? kUndecayedGroup : 0) |
         (isInRanges(args.boosted, args.boostedRanges, element) ? kBoostedGroup : 0);
}

ZEROCC_PORTABLE UpdateCoefficients updateCoefficients(const UpdateArguments &args, int group) {
  const Hyperparameters &hyper = *args.hyperparameters;
  const StepDecision &decision = *args.decision;
  double rate =
      args.algorithm == Algorithm::MuonApply ? decision.muonLearningRate : decision.learningRate;
  if ((group & kBoostedGroup) != 0)
    rate *= hyper.boost;

  double decay = (group & kUndecayedGroup) != 0 ? 0 : hyper.weightDecay, shrink = 1 - rate * decay;
  double keep = hyper.beta1, take = 1 - hyper.beta1;
  if (args.algorithm == Algorithm::AdamW || args.algorithm == Algorithm::Adam) {
    rate /= decision.biasCorrection1;
  } else if (args.algorithm == Algorithm::MuonMomentum) {
    keep = hyper.momentum;
    take = 1 - hyper.momentum;
  } else if (args.algorithm == Algorithm::Sgd) {
    bool restarts = decision.update == 1 || hyper.momentum == 0;
    keep = restarts ? 0 : hyper.momentum;
    take = restarts ? 1 : 1 - hyper.dampening;
  }

  UpdateCoefficients c = {};
  c.gradientScale = decision.gradientScale;
  c.rate = static_cast<float>(rate);
  c.decay = static_cast<float>(decay);
  c.shrink = static_cast<float>(shrink);
  c.keepFirst = static_cast<float>(keep);
  c.takeFirst = static_cast<float>(take);
  c.keepSecond = static_cast<float>(hyper.beta2);
  c.takeSecond = static_cast<float>(1 - hyper.beta2);
  c.secondCorrection = static_cast<float>(1 / sqrt(decision.biasCorrection2));
  c.epsilon = static_cast<float>(hyper.epsilon);
  c.gradientShare = hyper.nesterov ? 1.0F : 0.0F;
  c.momentShare = hyper.nesterov ? static_cast<float>(hyper.momentum) : 1.0F;
  return c;
}

/// Advances the state and returns the value for `copy`. State that the caller does not store, such
/// as the moment of SGD without momentum, is passed as zero.
ZEROCC_PORTABLE float updateElement(Algorithm algorithm, const UpdateCoefficients &c,
                                    float gradient, float &master, float &first, float &second) {
  float g = gradient * c.gradientScale;
  switch (algorithm) {
  case Algorithm::AdamW:
  case Algorithm::Adam:
    if (algorithm == Algorithm::Adam)
      g += c.decay * master;
    else
      master *= c.shrink;
    first = c.keepFirst * first + c.takeFirst * g;
    second = c.keepSecond * second + c.takeSecond * g * g;
    master -= c.rate * first / (sqrtf(second) * c.secondCorrection + c.epsilon);
    break;
  case Algorithm::Lion: {
    float blend = c.keepFirst * first + c.takeFirst * g;
    master = master * c.shrink - (blend > 0 ? c.rate : blend < 0 ? -c.rate : 0.0F);
    first = c.keepSecond * first + c.takeSecond * g;
    break;
  }
  case Algorithm::Sgd:
    g += c.decay * master;
    first = c.keepFirst * first + c.takeFirst * g;
    master -= c.rate * (c.gradientShare * g + c.momentShare * first);
    break;
  case Algorithm::Adagrad:
    g += c.decay * master;
    first += g * g;
    master -= c.rate * g / (sqrtf(first) + c.epsilon);
    break;
  case Algorithm::MuonMomentum:
    first = c.keepFirst * first + c.takeFirst * g;
    return c.takeFirst * g + c.keepFirst * first;
  case Algorithm::MuonApply:
    master = master * c.shrink - c.rate * gradient;
    break;
  }
  return master;
}

} // namespace zerocc::kernels

#endif // ZEROCC_KERNELS_OPTIMIZERS_H
