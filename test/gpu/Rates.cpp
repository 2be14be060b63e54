// Prints, as JSON, the bytes a second that a copy, the fused update and the quantisers read and
// write.

#include "kernels/cuda/Queue.h"

#include <algorithm>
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
  const Record *upload(const Record &record) {
    auto *copy = allocate<Record>(sizeof(Record));
    check(cudaMemcpyAsync(copy, &record, sizeof(Record), cudaMemcpyDefault, nullptr), "copy");
    check(cudaStreamSynchronize(nullptr), "copy");
    return copy;
  }

  void report(std::string_view name, int64_t bytes, const cuda::Task &task) {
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
    double rate = 1e3 * kRepeats * static_cast<double>(bytes) / milliseconds;
    std::puts(fmt::format(R"({{"name": "{}", "bytes_per_second": {}}})", name, rate).c_str());
  }

private:
  std::vector<cuda::DeviceMemory> owned;
};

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
  bench.report("AdamW update", (4 + 3 * 8 + 2) * elements,
               queue.prepare(UpdateArguments{.algorithm = Algorithm::AdamW,
                                             .gradient = gradient,
                                             .master = master,
                                             .firstMoment = floats(),
                                             .secondMoment = floats(),
                                             .copy = half,
                                             .hyperparameters = bench.upload(hyper),
                                             .decision = bench.upload(decision),
                                             .elements = elements,
                                             .gradientType = F32,
                                             .copyType = BF16}));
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

} // namespace
} // namespace zerocc::kernels

int main(int argc, char **argv) try {
  using namespace zerocc;
  if (argc != 2)
    kernels::fail("usage: zerocc-gpu-rates BLOCKS");
  kernels::measure(std::stoll(argv[1]) * kernels::kBlockElements);
  return 0;
} catch (const std::exception &error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
