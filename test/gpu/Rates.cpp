// Prints, as JSON, the bytes a second that a copy, the fused updates and the quantisers read and
// write, and the rates of the grouped and the FP8 matmul as shares of a dense one's in bf16.

#include "kernels/cuda/Queue.h"

#include <algorithm>
#include <cmath>
#include <cstdio>

namespace zerocc::kernels {
namespace {

using cuda::check;

class Bench {
public:
  /// Every float in it is about 0.01.
  template <typename T = void>
  T *allocate(int64_t bytes) {
    void *memory = owned.emplace_back(cuda::allocateOnDevice(bytes)).get();
    check(cudaMemsetAsync(memory, 0x3c, bytes, nullptr), "fill memory");
    return static_cast<T *>(memory);
  }

  template <typename Record>
  const Record *upload(const Record *records, int64_t count = 1) {
    auto *copy = allocate<Record>(count * sizeof(Record));
    check(cudaMemcpyAsync(copy, records, count * sizeof(Record), cudaMemcpyDefault, nullptr),
          "copy");
    check(cudaStreamSynchronize(nullptr), "copy");
    return copy;
  }

  void report(std::string_view name, int64_t bytes, const cuda::Task &task) {
    double rate = static_cast<double>(bytes) / secondsOf(name, task);
    std::puts(fmt::format(R"({{"name": "{}", "bytes_per_second": {}}})", name, rate).c_str());
  }

  static double secondsOf(std::string_view name, const cuda::Task &task) {
    constexpr int kRepeats = 20;
    cudaEvent_t start = nullptr, end = nullptr;
    check(cudaEventCreateWithFlags(&start, cudaEventDefault), "create an event");
    check(cudaEventCreateWithFlags(&end, cudaEventDefault), "create an event");
    for (int repeat = -kRepeats; repeat < kRepeats; ++repeat) { // half of them warm up
      if (repeat == 0)
        check(cudaEventRecordWithFlags(start, nullptr, cudaEventRecordDefault), "record an event");
      task();
    }
    check(cudaEventRecordWithFlags(end, nullptr, cudaEventRecordDefault), "record an event");
    check(cudaStreamSynchronize(nullptr), name);
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, start, end), "time a kernel");
    return 1e-3 * milliseconds / kRepeats;
  }

private:
  std::vector<cuda::DeviceMemory> owned;
};

/// Fills `out` with copies of `pattern`, twice as many each time.
void repeat(const float *pattern, int64_t length, float *out, int64_t elements) {
  for (int64_t done = 0, count = 0; done < elements; done += count) {
    count = std::min(std::max(done, length), elements - done);
    check(cudaMemcpyAsync(out + done, done == 0 ? pattern : out, count * sizeof(float),
                          cudaMemcpyDefault, nullptr),
          "copy");
  }
}

/// `floats` and `half` each have `elements`.
void measureLowPrecision(Bench &bench, float *floats, void *half, int64_t elements) {
  using enum FloatType;
  cuda::Queue queue(nullptr);
  auto *codes = bench.allocate<uint8_t>(elements), *transposed = bench.allocate<uint8_t>(elements);
  auto *scales = bench.allocate<float>(sizeof(float) * CastShardArguments::kScaleStride);

  const auto *groups = reinterpret_cast<const ScaleGroup *>(floats);
  for (bool nested : {true, false})
    bench.report(nested ? "nested NF4 to bf16" : "NF4 to bf16",
                 2 * elements + fourBitType(Codebook::NF4, nested).bytesFor(elements),
                 queue.prepare(DecodeArguments{codes, nested ? groups : nullptr, half, elements,
                                               kGroupElements, BF16, Codebook::NF4}));

  constexpr int64_t kWidth = 4096;
  int64_t columns = elements % (kWidth * kFp8Multiple) == 0 ? kWidth : kFp8Multiple,
          rows = elements / columns;
  CastFp8Arguments cast = {
      half, floats, scales, codes, nullptr, rows, columns, BF16, ElementType::F8E4M3};
  bench.report("bf16 to FP8", 3 * elements, queue.prepare(cast));
  cast.transposed = transposed;
  bench.report("bf16 to FP8, both ways round", 4 * elements, queue.prepare(cast));
  bench.report("FP8 transposed", 2 * elements,
               queue.prepare(TransposeFp8Arguments{codes, transposed, rows, columns}));

  int32_t start = 0;
  BucketShard shard = {half, bench.upload(&start), 1, 0, elements / kBlockElements, BF16};
  bench.report("maxima of a shard", 2 * elements,
               queue.prepare(ShardMaximaArguments{shard, scales}));
  bench.report("shard to FP8", 3 * elements,
               queue.prepare(CastShardArguments{shard, floats, codes, scales, 1, 1, 0}));
}

void measure(int64_t elements) {
  using enum FloatType;
  Bench bench;
  cuda::Queue queue(nullptr);
  auto floats = [&] { return bench.allocate<float>(4 * elements); };
  auto blocks = [&](StoredType type) { return type.bytesFor(elements); };
  float *gradient = floats(), *master = floats();
  void *half = bench.allocate(2 * elements), *int8 = bench.allocate(blocks(kQ8)),
       *int4 = bench.allocate(blocks(kQ4));

  bench.report("copy", 8 * elements, [&] {
    check(cudaMemcpyAsync(master, gradient, 4 * elements, cudaMemcpyDefault, nullptr), "copy");
  });
  Hyperparameters hyper = {.beta1 = 0.9, .beta2 = 0.999, .epsilon = 1e-8, .weightDecay = 0.01};
  StepDecision decision = {.learningRate = 1e-4,
                           .gradientScale = 1,
                           .biasCorrection1 = 1,
                           .biasCorrection2 = 1,
                           .update = 1};
  UpdateArguments update = {.algorithm = Algorithm::AdamW,
                            .gradient = gradient,
                            .master = master,
                            .firstMoment = floats(),
                            .secondMoment = floats(),
                            .copy = half,
                            .hyperparameters = bench.upload(&hyper),
                            .decision = bench.upload(&decision),
                            .elements = elements,
                            .gradientType = F32,
                            .copyType = BF16};
  bench.report("AdamW update", (4 + 3 * 8 + 2) * elements, queue.prepare(update));

  // Equal gradients would hide the cost of scattered lookups in the moments' tables.
  std::vector<float> varied(kBlockElements);
  for (int index = 0; index < kBlockElements; ++index)
    varied[index] = 0.01F * std::sin(static_cast<float>(index * index));
  repeat(bench.upload(varied.data(), kBlockElements), kBlockElements, gradient, elements);

  update.quantizedMoments = true;
  bench.report("8-bit AdamW update", (4 + 8 + 2) * elements + 4 * blocks(kSigned8),
               queue.prepare(update));
  measureLowPrecision(bench, gradient, half, elements);

  auto sum = [&](const void *pieces, StoredType pieceType, void *out, StoredType outType) {
    return SumArguments{pieces, nullptr, out, 1, elements, pieceType, F32, outType};
  };
  bench.report("bf16 to int8", 2 * elements + blocks(kQ8),
               queue.prepare(sum(half, BF16, int8, kQ8)));
  bench.report("int8 to bf16", 2 * elements + blocks(kQ8),
               queue.prepare(sum(int8, kQ8, half, BF16)));
  bench.report("bf16 to int4", 2 * elements + blocks(kQ4),
               queue.prepare(sum(half, BF16, int4, kQ4)));
  SumArguments accumulate = sum(int4, kQ4, master, F32);
  accumulate.addend = master;
  bench.report("int4 added to float32", 8 * elements + blocks(kQ4), queue.prepare(accumulate));
}

/// Sizes from three quarters to five quarters of the mean, which sum to `rows` if `groups` divides
/// that.
const int32_t *unevenSizes(Bench &bench, int64_t groups, int64_t rows) {
  std::vector<int32_t> sizes(groups, static_cast<int32_t>(rows / groups));
  for (int64_t group = 0; group + 1 < groups; group += 2) {
    auto moved = static_cast<int32_t>((group + 1) * 89 % (1 + rows / groups / 4));
    sizes[group] += moved;
    sizes[group + 1] -= moved;
  }
  return bench.upload(sizes.data(), groups);
}

/// The three products of a stack of [outputs, inputs], each beside one matmul of all the rows.
void measureExperts(std::string_view stack, int64_t groups, int64_t rows, int64_t inputs,
                    int64_t outputs) {
  using enum FloatType;
  Bench bench;
  cuda::Queue queue(nullptr);
  void *x = bench.allocate(2 * rows * inputs), *y = bench.allocate(2 * rows * outputs);
  void *weights = bench.allocate(2 * groups * inputs * outputs);
  void *result = bench.allocate(2 * std::max(rows, groups * inputs) * std::max(inputs, outputs));
  const int32_t *sizes = unevenSizes(bench, groups, rows);
  Scratch workspace = {bench.allocate(cuda::kMaxMatmulWorkspaceBytes),
                       cuda::kMaxMatmulWorkspaceBytes};

  auto compare = [&](std::string_view product, GroupedMatmulArguments args) {
    args.sizes = sizes;
    args.result = result;
    args.groups = groups;
    args.rows = rows;
    args.inputType = args.outputType = BF16;
    args.workspace = workspace;

    MatmulArguments dense = {.a = args.lhs,
                             .b = args.rhs,
                             .out = result,
                             .batch = 1,
                             .m = args.transposeLhs ? args.k : rows,
                             .n = args.n,
                             .k = args.transposeLhs ? rows : args.k,
                             .transposeA = args.transposeLhs,
                             .transposeB = args.transposeRhs,
                             .inputType = BF16,
                             .outputType = BF16,
                             .alpha = 1};
    std::string name = fmt::format("{} of {} experts, {}", stack, groups, product);
    double seconds = Bench::secondsOf(name, queue.prepare(dense, workspace));

    for (bool tiled : {false, true}) {
      args.tiled = tiled;
      std::puts(fmt::format(R"({{"name": "{}", "tiled": {}, "share_of_dense": {}}})", name, tiled,
                            seconds / Bench::secondsOf(name, queue.prepare(args)))
                    .c_str());
    }
  };

  compare("forward", {.lhs = x, .rhs = weights, .k = inputs, .n = outputs, .transposeRhs = true});
  compare("input gradient", {.lhs = y, .rhs = weights, .k = outputs, .n = inputs});
  compare("weight gradient", {.lhs = y, .rhs = x, .k = outputs, .n = inputs, .transposeLhs = true});
}

/// Qwen3-30B-A3B: an eighth of its experts with a rank's 4,096 tokens, and all with 16,384.
void measureQwen(int64_t divisor) {
  int64_t hidden = 2048 / divisor, inner = 768 / divisor;
  for (auto [groups, tokens] : {std::pair(16, 4096), {128, 16384}}) {
    int64_t rows = 8 * tokens / divisor / divisor, experts = std::max<int64_t>(groups / divisor, 1);
    measureExperts("gate and up", experts, rows, hidden, 2 * inner);
    measureExperts("down", experts, rows, inner, hidden);
  }
}

/// A product as `--fp8` computes it, beside the same in bf16. Only a forward one has E4M3 on the
/// left.
void compareFp8(const std::string &name, int64_t m, int64_t n, int64_t k, ElementType left,
                FloatType output) {
  Bench bench;
  cuda::Queue queue(nullptr);
  Scratch workspace = {bench.allocate(cuda::kMaxMatmulWorkspaceBytes),
                       cuda::kMaxMatmulWorkspaceBytes};
  const auto *scale = bench.allocate<float>(sizeof(float));

  MatmulArguments dense = {.a = bench.allocate(2 * m * k),
                           .b = bench.allocate(2 * n * k),
                           .out = bench.allocate(4 * m * n),
                           .batch = 1,
                           .m = m,
                           .n = n,
                           .k = k,
                           .transposeB = true,
                           .inputType = FloatType::BF16,
                           .outputType = output,
                           .alpha = 1};
  ScaledMatmulArguments scaled = {dense, left,  ElementType::F8E4M3,
                                  scale, scale, left == ElementType::F8E4M3};

  double share = Bench::secondsOf(name, queue.prepare(dense, workspace)) /
                 Bench::secondsOf(name, queue.prepare(scaled, workspace));
  std::puts(fmt::format(R"({{"name": "{}", "share_of_bf16": {}}})", name, share).c_str());
}

/// Qwen2.5-7B's layers with 8,192 tokens. It prints nothing on a GPU without FP8.
void measureFp8(int64_t divisor) {
  using enum ElementType;
  if (!cuda::hasFp8())
    return;

  auto shrink = [&](int64_t size) { return paddedForFp8(size / divisor); };
  for (auto [layer, in, out] : {std::tuple("qkv", 3584, 4608),
                                {"output", 3584, 3584},
                                {"gate and up", 3584, 37888},
                                {"down", 18944, 3584}}) {
    int64_t tokens = shrink(8192), inputs = shrink(in), outputs = shrink(out);
    compareFp8(fmt::format("FP8 {}, forward", layer), tokens, outputs, inputs, F8E4M3,
               FloatType::BF16);
    compareFp8(fmt::format("FP8 {}, input gradient", layer), tokens, inputs, outputs, F8E5M2,
               FloatType::BF16);
    compareFp8(fmt::format("FP8 {}, weight gradient", layer), outputs, inputs, tokens, F8E5M2,
               FloatType::F32);
  }
}

} // namespace
} // namespace zerocc::kernels

int main(int argc, char **argv) try {
  using namespace zerocc;
  if (argc == 2)
    kernels::measure(std::stoll(argv[1]) * kernels::kBlockElements);
  else if (argc == 3 && std::string_view(argv[1]) == "experts")
    kernels::measureQwen(std::clamp(std::stoll(argv[2]), 1LL, 128LL));
  else if (argc == 3 && std::string_view(argv[1]) == "fp8")
    kernels::measureFp8(std::clamp(std::stoll(argv[2]), 1LL, 1024LL));
  else
    kernels::fail(
        "usage: zerocc-gpu-rates BLOCKS, or zerocc-gpu-rates experts|fp8 DIVISOR_OF_SIZES");
  return 0;
} catch (const std::exception &error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
