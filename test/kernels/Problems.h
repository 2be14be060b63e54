// Seeded problems in host memory. Their arguments point into them, so they cannot be copied.

#ifndef ZEROCC_TEST_KERNELS_PROBLEMS_H
#define ZEROCC_TEST_KERNELS_PROBLEMS_H

#include "kernels/Step.h"
#include "test/kernels/Tensor.h"

namespace zerocc::kernels::test {

struct Pinned {
  Pinned() = default;
  Pinned(const Pinned &) = delete;
};

/// Fills in the buffers of `shape`. It has an addend if `beta` is not zero.
struct MatmulProblem : Pinned {
  explicit MatmulProblem(const MatmulArguments &shape)
      : args(shape), a(Tensor::random(args.inputType, args.batch * args.m * args.k, 1)),
        b(Tensor::random(args.inputType, args.batch * args.k * args.n, 2)),
        addend(Tensor::random(args.outputType, args.batch * args.m * args.n, 3)),
        out(args.outputType, addend.size()) {
    args.a = a.data();
    args.b = b.data();
    args.addend = args.beta != 0 ? addend.data() : nullptr;
    args.out = out.data();
  }

  /// Sums wander as far as sqrt(k), and each of k additions rounds them, in no one direction.
  double slack() const { return 0x1p-23 * static_cast<double>(args.k + 4); }

  MatmulArguments args;
  Tensor a, b, addend, out;
};

struct AttentionCase {
  const char *name;
  int64_t batch, queryLength, keyLength, heads, kvHeads, headSize;
  bool causal = true;
  int64_t window = 0;
  int64_t segmentLength = 0; // 0 has no segments
  float dropout = 0;
  float softcap = 0; // scores are about 1
};

constexpr AttentionCase kAttentionCases[] = {
    {"one token", 1, 1, 1, 1, 1, 1},
    {"causal", 2, 128, 128, 2, 2, 16},
    {"grouped", 1, 150, 150, 6, 2, 64},
    {"odd head", 2, 67, 67, 5, 1, 13},
    {"wide head", 1, 20, 20, 1, 1, 200},
    {"more heads than a tile", 1, 3, 3, 70, 1, 4},
    {"more keys", 2, 9, 300, 2, 1, 8, false},
    {"keys that no query sees", 1, 10, 290, 2, 2, 8},
    {"more queries", 1, 130, 5, 2, 1, 8},
    {"window", 1, 330, 330, 2, 1, 8, true, 70},
    {"window of one", 1, 70, 70, 1, 1, 8, true, 1},
    {"window both ways", 1, 140, 140, 1, 1, 8, false, 9},
    {"queries that see no key", 1, 200, 20, 2, 1, 8, true, 7},
    {"long segments", 2, 320, 320, 1, 1, 8, true, 0, 140},
    {"short segments", 2, 100, 100, 2, 1, 8, false, 0, 7},
    {"dropout", 2, 90, 90, 4, 2, 8, true, 0, 0, 0.25F},
    {"everything", 2, 270, 270, 3, 1, 24, true, 100, 120, 0.5F},
    {"cap", 1, 70, 75, 2, 1, 8, false, 0, 0, 0, 1.5F},
    {"cap that most scores reach", 1, 40, 40, 1, 1, 8, true, 0, 0, 0, 0.1F},
    {"cap far above the scores", 1, 40, 40, 1, 1, 8, true, 0, 0, 0, 1e6F},
    {"cap and queries that see no key", 1, 90, 20, 1, 1, 8, true, 7, 0, 0, 1.5F},
    {"cap and everything", 2, 140, 140, 3, 1, 24, true, 50, 60, 0.5F, 1.5F},
};

struct AttentionProblem : Pinned {
  AttentionProblem(const AttentionCase &c, FloatType type)
      : q(Tensor::random(type, c.batch * c.queryLength * c.heads * c.headSize, 1, 2)),
        k(Tensor::random(type, c.batch * c.keyLength * c.kvHeads * c.headSize, 2, 2)),
        v(Tensor::random(type, k.size(), 3)), dOut(Tensor::random(type, q.size(), 4)),
        out(type, q.size()), dq(out), dk(type, k.size()), dv(dk),
        logSumExp(FloatType::F32, q.size() / c.headSize), delta(logSumExp) {
    for (int64_t index = 0; c.segmentLength && index < c.batch * c.queryLength; ++index)
      segments.push_back(static_cast<int32_t>(index / c.segmentLength % 5));
    // Each key's low word carries within its row, and the second key wraps around.
    auto draws = static_cast<uint32_t>(c.heads * c.queryLength * c.keyLength);
    for (uint32_t row = 0; row < c.batch; ++row)
      rowKeys.insert(rowKeys.end(), {-(draws / (row + 2) + draws / 97), 7919 - row * 7920});
    args = {.forward = {.q = q.data(),
                        .k = k.data(),
                        .v = v.data(),
                        .segments = c.segmentLength ? segments.data() : nullptr,
                        .rowKeys = c.dropout > 0 ? rowKeys.data() : nullptr,
                        .out = out.data(),
                        .logSumExp = logSumExp.floats(),
                        .batch = c.batch,
                        .queryLength = c.queryLength,
                        .keyLength = c.keyLength,
                        .heads = c.heads,
                        .kvHeads = c.kvHeads,
                        .headSize = c.headSize,
                        .type = type,
                        .scale = 1 / std::sqrt(static_cast<float>(c.headSize)),
                        .causal = c.causal,
                        .window = c.window,
                        .dropout = c.dropout,
                        .salt = 11,
                        .softcap = c.softcap},
            .dOut = dOut.data(),
            .dq = dq.data(),
            .dk = dk.data(),
            .dv = dv.data(),
            .delta = delta.floats()};
  }

  Tensor q, k, v, dOut, out, dq, dk, dv, logSumExp, delta;
  std::vector<int32_t> segments;
  std::vector<uint32_t> rowKeys;
  AttentionGradArguments args;
};

constexpr Algorithm kAlgorithms[] = {
    Algorithm::AdamW,   Algorithm::Adam,         Algorithm::Lion,     Algorithm::Sgd,
    Algorithm::Adagrad, Algorithm::MuonMomentum, Algorithm::MuonApply};

/// The third update of a shard that starts three blocks into its bucket.
struct UpdateProblem : Pinned {
  UpdateProblem(Algorithm algorithm, FloatType type, int64_t blocks)
      : gradient(Tensor::random(type, blocks * kBlockElements, 1, 8)),
        master(Tensor::random(FloatType::F32, gradient.size(), 2)),
        first(Tensor::random(FloatType::F32, gradient.size(), 3)),
        second(Tensor::random(FloatType::F32, gradient.size(), 4)), copy(type, gradient.size()) {
    Tensor &squares = algorithm == Algorithm::Adagrad ? first : second;
    for (int64_t index = 0; index < squares.size(); ++index)
      squares.set(index, 0.01 + std::abs(squares[index]));
    bool isAdam = algorithm == Algorithm::AdamW || algorithm == Algorithm::Adam;
    args = {.algorithm = algorithm,
            .gradient = gradient.data(),
            .master = algorithm == Algorithm::MuonMomentum ? nullptr : master.floats(),
            .firstMoment = algorithm == Algorithm::MuonApply ? nullptr : first.floats(),
            .secondMoment = isAdam ? second.floats() : nullptr,
            .copy = copy.data(),
            .undecayed = undecayed.data(),
            .undecayedRanges = std::ssize(undecayed) / 2,
            .boosted = boosted.data(),
            .boostedRanges = std::ssize(boosted) / 2,
            .hyperparameters = &hyperparameters,
            .decision = &decision,
            .firstElement = 3 * kBlockElements,
            .elements = gradient.size(),
            .gradientType = type,
            .copyType = type};
  }

  Tensor gradient, master, first, second, copy;
  std::vector<int64_t> undecayed = {0, 256, 512, 1024, 1536, 1792, 1792, 2048};
  std::vector<int64_t> boosted = {768, 1280, 2048, 2304};
  Hyperparameters hyperparameters = {.boost = 1.5,
                                     .beta1 = 0.9,
                                     .beta2 = 0.99,
                                     .epsilon = 1e-3,
                                     .weightDecay = 0.1,
                                     .momentum = 0.8,
                                     .dampening = 0.3};
  StepDecision decision = {.learningRate = 0.05,
                           .muonLearningRate = 0.02,
                           .gradientScale = 0.1F,
                           .biasCorrection1 = 1 - 0.9 * 0.9 * 0.9,
                           .biasCorrection2 = 1 - 0.99 * 0.99 * 0.99,
                           .update = 3};
  UpdateArguments args;
};

} // namespace zerocc::kernels::test

#endif // ZEROCC_TEST_KERNELS_PROBLEMS_H
