#ifndef ZEROCC_TEST_CUDA_ATTENTIONCHECK_H
#define ZEROCC_TEST_CUDA_ATTENTIONCHECK_H

#include "test/kernels/Problems.h"
#include "test/kernels/Reference.h"

namespace zerocc::kernels::test {

constexpr double kAttentionSlack = 2e-5; // as on the CPU

/// The lengths of each row's documents.
using Documents = std::vector<std::vector<int>>;

/// Numbers each row's documents from 0, as the data loader does.
inline void pack(AttentionProblem &problem, const Documents &documents) {
  auto next = problem.segments.begin();
  for (const std::vector<int> &row : documents)
    for (int32_t id = 0; id < std::ssize(row); ++id)
      next = std::fill_n(next, row[id], id);
}

/// Tensor cores take each probability, and each score's gradient, rounded to 16 bits. This is how
/// far that moves each result if all roundings go the worst way.
inline AttentionResults roundingBounds(const AttentionProblem &problem, const Values &logSumExp) {
  const AttentionArguments &args = problem.args.forward;
  Values perQuery(problem.q.size()), perKey(problem.k.size());
  AttentionResults bounds = {perQuery, Values(logSumExp.size()), perQuery, perKey, perKey};
  if (args.type == FloatType::F32)
    return bounds;

  int64_t width = args.headSize, length = args.queryLength;
  auto dot = [&](const Tensor &left, int64_t leftAt, const Tensor &right, int64_t rightAt) {
    double sum = 0;
    for (int64_t index = 0; index < width; ++index)
      sum += left[leftAt + index] * right[rightAt + index];
    return sum;
  };
  auto add = [&](Values &to, int64_t toAt, double factor, double weight, const Tensor &from,
                 int64_t fromAt) {
    double subnormal = args.type == FloatType::F16 ? 0x1p-25 : 0;
    double error = std::max(roundingError(args.type) * std::abs(weight), subnormal);
    for (int64_t index = 0; index < width; ++index)
      to[toAt + index] += error * std::abs(factor * from[fromAt + index]);
  };

  for (int64_t statistic = 0; statistic < std::ssize(logSumExp); ++statistic) {
    int64_t query = statistic % length, head = statistic / length % args.heads;
    int64_t batch = statistic / length / args.heads, kvHead = head / (args.heads / args.kvHeads);
    int64_t at = ((batch * length + query) * args.heads + head) * width;
    double delta = dot(problem.dOut, at, problem.out, at);

    for (int64_t key = 0; key < args.keyLength; ++key) {
      if (!isVisible(args, batch, query, key))
        continue;
      int64_t keyAt = ((batch * args.keyLength + key) * args.kvHeads + kvHead) * width;
      double kept = dropoutFactor(args, batch, (head * length + query) * args.keyLength + key);
      Score score = scoreOf(args, dot(problem.q, at, problem.k, keyAt));
      double probability = std::exp(score.value - logSumExp[statistic]);
      double dScore =
          score.slope * probability * (kept * dot(problem.dOut, at, problem.v, keyAt) - delta);

      add(bounds.out, at, kept, probability, problem.v, keyAt);
      add(bounds.dv, keyAt, kept, probability, problem.dOut, at);
      add(bounds.dq, at, args.scale, dScore, problem.k, keyAt);
      add(bounds.dk, keyAt, args.scale, dScore, problem.q, at);
    }
  }
  return bounds;
}

/// Compares the results of both passes.
inline void expectReferenceAttention(const AttentionProblem &problem,
                                     double slack = kAttentionSlack) {
  AttentionResults expected = referenceAttention(problem.args.forward, problem.args.dOut);
  AttentionResults bounds = roundingBounds(problem, expected.logSumExp);

  for (auto [name, actual, part] : {std::tuple("out", &problem.out, &AttentionResults::out),
                                    {"logSumExp", &problem.logSumExp, &AttentionResults::logSumExp},
                                    {"dq", &problem.dq, &AttentionResults::dq},
                                    {"dk", &problem.dk, &AttentionResults::dk},
                                    {"dv", &problem.dv, &AttentionResults::dv}}) {
    // Each element is compared with the nearest value that its bound allows.
    Values wanted = expected.*part;
    for (int64_t index = 0; index < actual->size(); ++index) {
      double bound = (bounds.*part)[index], value = (*actual)[index];
      if (std::isfinite(value))
        wanted[index] = std::clamp(value, wanted[index] - bound, wanted[index] + bound);
    }
    EXPECT_TRUE(isClose(*actual, wanted, slack)) << name;
  }
}

} // namespace zerocc::kernels::test

#endif // ZEROCC_TEST_CUDA_ATTENTIONCHECK_H
