// Each kernel's definition, in plain float64 over host memory. A reference reads the inputs of its
// arguments and returns the results, so call it before a kernel that works in place.

#ifndef ZEROCC_TEST_KERNELS_REFERENCE_H
#define ZEROCC_TEST_KERNELS_REFERENCE_H

#include "kernels/Float16.h"
#include "kernels/Random.h"
#include "kernels/Step.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace zerocc::kernels::test {

using Values = std::vector<double>;

/// An absent operand reads as zeros.
inline Values valuesOf(const void *data, FloatType type, int64_t size) {
  Values values(size);
  for (int64_t index = 0; data && index < size; ++index)
    values[index] = loadFloat(data, type, index);
  return values;
}

inline Values referenceMatmul(const MatmulArguments &args) {
  int64_t m = args.m, n = args.n, k = args.k;
  Values a = valuesOf(args.a, args.inputType, args.batch * m * k);
  Values b = valuesOf(args.b, args.inputType, args.batch * k * n);
  Values out = valuesOf(args.addend, args.outputType, args.batch * m * n);
  Values bias = valuesOf(args.bias, args.outputType, n);
  for (int64_t index = 0; index < std::ssize(out); ++index) {
    int64_t problem = index / (m * n), row = index / n % m, column = index % n;
    double sum = 0;
    for (int64_t inner = 0; inner < k; ++inner)
      sum += a[problem * m * k + (args.transposeA ? inner * m + row : row * k + inner)] *
             b[problem * k * n + (args.transposeB ? column * k + inner : inner * n + column)];
    out[index] = args.alpha * sum + args.beta * out[index] + bias[column];
  }
  return out;
}

struct AttentionResults {
  Values out, logSumExp, dq, dk, dv;
};

inline bool isVisible(const AttentionArguments &args, int64_t batch, int64_t query, int64_t key) {
  const int32_t *segments = args.segments ? args.segments + batch * args.queryLength : nullptr;
  return (!args.causal || key <= query) && (args.window <= 0 || query - key < args.window) &&
         (!segments || segments[query] == segments[key]);
}

inline double dropoutFactor(const AttentionArguments &args, int64_t batch, int64_t element) {
  if (args.dropout == 0)
    return 1;
  float draw = uniform(args.rowKeys[2 * batch], args.rowKeys[2 * batch + 1], args.salt, element);
  return draw >= args.dropout ? 1 / (1 - static_cast<double>(args.dropout)) : 0;
}

struct Score {
  double value, slope; // the slope is that of the cap alone
};

inline Score scoreOf(const AttentionArguments &args, double product) {
  if (args.softcap == 0)
    return {args.scale * product, 1};

  double tangent = std::tanh(args.scale * product / args.softcap);
  return {args.softcap * tangent, 1 - tangent * tangent};
}

/// Both passes. As the kernels do, the backward one reads the rounded output from `args.out`, if
/// there is one.
inline AttentionResults referenceAttention(const AttentionArguments &args, const void *dOutData) {
  int64_t width = args.headSize, queries = args.batch * args.queryLength * args.heads;
  int64_t keyElements = args.batch * args.keyLength * args.kvHeads * width;
  Values q = valuesOf(args.q, args.type, queries * width);
  Values k = valuesOf(args.k, args.type, keyElements), v = valuesOf(args.v, args.type, keyElements);
  Values dOut = valuesOf(dOutData, args.type, queries * width);
  Values rounded = valuesOf(args.out, args.type, queries * width);
  AttentionResults results = {Values(q.size()), Values(queries), Values(q.size()), Values(k.size()),
                              Values(k.size())};
  auto dot = [&](const Values &left, int64_t leftAt, const Values &right, int64_t rightAt) {
    double sum = 0;
    for (int64_t index = 0; index < width; ++index)
      sum += left[leftAt + index] * right[rightAt + index];
    return sum;
  };
  auto add = [&](Values &to, int64_t toAt, double factor, const Values &from, int64_t fromAt) {
    for (int64_t index = 0; index < width; ++index)
      to[toAt + index] += factor * from[fromAt + index];
  };

  for (int64_t query = 0; query < queries; ++query) {
    int64_t head = query % args.heads, position = query / args.heads % args.queryLength;
    int64_t batch = query / args.heads / args.queryLength, at = query * width;
    struct Key {
      int64_t at;
      double weight, slope, kept;
    };
    std::vector<Key> keys;
    double total = 0;
    for (int64_t key = 0; key < args.keyLength; ++key) {
      if (!isVisible(args, batch, position, key))
        continue;
      int64_t kvHead = head / (args.heads / args.kvHeads);
      int64_t keyAt = ((batch * args.keyLength + key) * args.kvHeads + kvHead) * width;
      int64_t element = (head * args.queryLength + position) * args.keyLength + key;
      Score score = scoreOf(args, dot(q, at, k, keyAt));
      keys.push_back(
          {keyAt, std::exp(score.value), score.slope, dropoutFactor(args, batch, element)});
      total += keys.back().weight;
    }
    results.logSumExp[(batch * args.heads + head) * args.queryLength + position] = std::log(total);
    for (const Key &key : keys)
      add(results.out, at, key.kept * key.weight / total, v, key.at);

    double delta = dot(dOut, at, args.out ? rounded : results.out, at);
    for (const Key &key : keys) {
      double probability = key.weight / total;
      double dScore =
          args.scale * key.slope * probability * (key.kept * dot(dOut, at, v, key.at) - delta);
      add(results.dq, at, dScore, k, key.at);
      add(results.dk, key.at, dScore, q, at);
      add(results.dv, key.at, key.kept * probability, dOut, at);
    }
  }
  return results;
}

inline Values referenceScatterAdd(const ScatterAddArguments &args) {
  Values out = valuesOf(args.destination, FloatType::F32, args.rows * args.width);
  for (int64_t index = 0; index < args.count * args.width; ++index)
    if (int64_t row = args.indices[index / args.width]; row >= 0 && row < args.rows)
      out[row * args.width + index % args.width] += loadFloat(args.updates, args.updateType, index);
  return out;
}

inline Values referenceSum(const SumArguments &args) {
  Values out = valuesOf(args.addend, args.addendType, args.elements);
  for (int64_t index = 0; index < args.pieceCount * args.elements; ++index)
    out[index % args.elements] += loadFloat(args.pieces, args.pieceType.asFloat(), index);
  return out;
}

inline double referenceNorm(const PartialNormArguments &args) {
  Values values = valuesOf(args.gradient, args.type, args.elements);
  double largest = 0, sum = 0;
  for (double value : values)
    largest = std::max(largest, std::abs(value));
  if (largest == 0 || std::isinf(args.normType))
    return largest;
  for (double value : values)
    sum += std::pow(std::abs(value) / largest, args.normType);
  return largest * std::pow(sum, 1 / args.normType);
}

struct UpdateResults {
  Values master, first, second, copy;
};

/// An applied update, written from the optimizers' published formulas.
inline UpdateResults referenceUpdate(const UpdateArguments &args) {
  const Hyperparameters &h = *args.hyperparameters;
  const StepDecision &step = *args.decision;
  Values gradient = valuesOf(args.gradient, args.gradientType, args.elements);
  auto state = [&](const void *data) { return valuesOf(data, FloatType::F32, args.elements); };
  UpdateResults results = {state(args.master), state(args.firstMoment), state(args.secondMoment),
                           Values(args.elements)};
  for (int64_t index = 0; index < args.elements; ++index) {
    auto isWithin = [element = args.firstElement + index](const int64_t *bounds, int64_t ranges) {
      for (int64_t range = 0; range < ranges; ++range)
        if (bounds[2 * range] <= element && element < bounds[2 * range + 1])
          return true;
      return false;
    };
    double decay = isWithin(args.undecayed, args.undecayedRanges) ? 0 : h.weightDecay;
    double boost = isWithin(args.boosted, args.boostedRanges) ? h.boost : 1;
    double rate = boost * step.learningRate;
    double &w = results.master[index], &m = results.first[index], &v = results.second[index];
    double g = gradient[index] * step.gradientScale, decayed = g + decay * w;
    auto adam = [&](double d) {
      m = h.beta1 * m + (1 - h.beta1) * d;
      v = h.beta2 * v + (1 - h.beta2) * d * d;
      return m / step.biasCorrection1 / (std::sqrt(v / step.biasCorrection2) + h.epsilon);
    };
    switch (args.algorithm) {
    case Algorithm::AdamW:
      w -= rate * (adam(g) + decay * w);
      break;
    case Algorithm::Adam:
      w -= rate * adam(decayed);
      break;
    case Algorithm::Lion: {
      double blend = h.beta1 * m + (1 - h.beta1) * g;
      w -= rate * ((blend > 0) - (blend < 0) + decay * w);
      m = h.beta2 * m + (1 - h.beta2) * g;
      break;
    }
    case Algorithm::Sgd:
      m = step.update == 1 ? decayed : h.momentum * m + (1 - h.dampening) * decayed;
      w -= rate * (h.momentum == 0 ? decayed : h.nesterov ? decayed + h.momentum * m : m);
      break;
    case Algorithm::Adagrad:
      m += decayed * decayed;
      w -= rate * decayed / (std::sqrt(m) + h.epsilon);
      break;
    case Algorithm::MuonMomentum:
      m = h.momentum * m + (1 - h.momentum) * g;
      break;
    case Algorithm::MuonApply:
      w -= boost * step.muonLearningRate * (gradient[index] + decay * w);
      break;
    }
    results.copy[index] =
        args.algorithm == Algorithm::MuonMomentum ? (1 - h.momentum) * g + h.momentum * m : w;
  }
  return results;
}

} // namespace zerocc::kernels::test

#endif // ZEROCC_TEST_KERNELS_REFERENCE_H
