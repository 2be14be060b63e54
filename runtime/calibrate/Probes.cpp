// Builds the probes that calibration times.

#include "runtime/calibrate/Probes.h"

#include "kernels/Random.h"
#include "runtime/formats/Calls.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace zerocc::runtime {
namespace {

using kernels::ElementType;
using kernels::Shape;

constexpr int64_t kMiB = 1 << 20;
/// Enough tiny calls in a row for the clock's own cost to vanish.
constexpr int kTinyCalls = 32;

/// Hands out device memory in a circle.
class Pool {
public:
  Pool(Device &device, int64_t size) : start(device.allocateForCollectives(size)), size(size) {
    // Ordinary numbers as float32 and as bf16. A GPU runs at a higher clock on constant data.
    std::vector<uint16_t> noise(kMiB / 2);
    std::ranges::generate(noise, [index = 0U]() mutable {
      return static_cast<uint16_t>(0x3C00 | (kernels::mixBits(index++) & 0x81FF));
    });
    for (int64_t offset = 0; offset < size; offset += kMiB)
      device.copyNow(start + offset, noise.data(), std::min(kMiB, size - offset));
  }

  void *take(int64_t bytes) {
    if (next + bytes > size)
      next = 0;
    int64_t units = (bytes + kernels::kBufferAlignment - 1) / kernels::kBufferAlignment;
    return start + std::exchange(next, next + units * kernels::kBufferAlignment);
  }

  kernels::Operand take(const char *name, ElementType type, Shape shape) {
    kernels::Operand operand{name, type, std::move(shape)};
    operand.address = take(operand.bytes());
    return operand;
  }

private:
  std::byte *start;
  int64_t size, next = 0;
};

class ProbeBuilder {
public:
  ProbeBuilder(const Workload &workload, Device &device, Communicator &communicator)
      : device(device), communicator(communicator), operands(device, workload.poolBytes),
        results(device, workload.poolBytes), target(plan::kernelTarget(workload.target)),
        workspace{device.allocate(workload.workspaceBytes()), workload.workspaceBytes()} {}

  ProbeBuilder &begin(double Rates::*rate) {
    probes.push_back({.sample = {.rate = rate}});
    return *this;
  }

  /// The three products of a linear layer: its output, and the gradients of input and weight.
  void linear(int64_t tokens, int64_t inputs, int64_t outputs, ElementType type) {
    Shape input = {tokens, inputs}, weight = {outputs, inputs}, output = {tokens, outputs};
    matmul(type, input, weight, output, {{"transpose_rhs", 1}});
    matmul(type, output, weight, input, {});
    matmul(type, output, input, weight, {{"transpose_lhs", 1}});
  }

  /// Causal attention, forward and backward.
  void attention(Workload::Layer layer, int64_t headSize, ElementType type, bool tiled) {
    int64_t heads = layer.hidden / headSize;
    Shape shape = {layer.rows, layer.rowLength, heads, headSize};

    kernels::Call call{.kernel = "attention",
                       .options = {{"scale", 1}, {"causal", 1}, {"tiled", tiled ? 1.0 : 0.0}}};
    for (const char *name : {"query", "key", "value"})
      call.operands.push_back(operands.take(name, type, shape));
    call.operands.push_back(results.take("output", type, shape));
    call.operands.push_back(
        results.take("log_sum_exp", ElementType::F32, {layer.rows, heads, layer.rowLength}));
    add(call);

    call.kernel = "attention_grad";
    call.operands.push_back(operands.take("d_output", type, shape));
    for (const char *name : {"d_query", "d_key", "d_value"})
      call.operands.push_back(results.take(name, type, shape));
    add(call);
  }

  void sum(int64_t bytes) {
    add(device.prepare(0, kernels::SumArguments{.pieces = operands.take(bytes),
                                                .addend = operands.take(bytes),
                                                .out = results.take(bytes),
                                                .pieceCount = 1,
                                                .elements = bytes / 4}),
        0, 3 * bytes);
  }

  void hostCopies(int64_t bytes) {
    std::byte *host = device.allocatePinned(bytes);
    add(device.prepare(0, CopyArguments{operands.take(bytes), host, size_t(bytes)}), 0, bytes);
    add(device.prepare(0, CopyArguments{host, results.take(bytes), size_t(bytes)}), 0, bytes);
  }

  /// An all-gather and a reduce-scatter.
  void collectives(int64_t aboutBytes, int ranks) {
    int64_t piece = std::max<int64_t>(aboutBytes / ranks / 16, 1) * 16, whole = piece * ranks;
    probes.back().stream = kCollectiveProbes;
    for (bool gathers : {true, false}) {
      auto kind = gathers ? plan::CollectiveKind::AllGather : plan::CollectiveKind::ReduceScatter;
      CollectiveArguments collective{kind,
                                     operands.take(gathers ? piece : whole),
                                     results.take(gathers ? whole : piece),
                                     size_t(whole),
                                     plan::DType::F32,
                                     plan::Group(1, ranks)};
      add(communicator.prepare(kCollectiveProbes, collective), 0,
          static_cast<int64_t>(plan::sentBytes(kind, whole, ranks)));
    }
  }

  /// The gradient of a weight from few tokens, whose tiles spend much of their time on starting.
  void shallowProduct(int64_t tokens, int64_t width, ElementType type) {
    matmul(type, {tokens, width}, {tokens, width}, {width, width}, {{"transpose_lhs", 1}});
  }

  std::vector<Probe> probes;

private:
  void matmul(ElementType type, const Shape &lhs, const Shape &rhs, const Shape &result,
              std::vector<kernels::Option> options) {
    add({.kernel = "matmul",
         .operands = {operands.take("lhs", type, lhs), operands.take("rhs", type, rhs),
                      results.take("result", type, result)},
         .options = std::move(options)});
  }

  /// It gets the workspace that a plan would give it, and counts as the cost model counts it.
  void add(kernels::Call call) {
    const kernels::CallDefinition &definition = *kernels::findCall(call.kernel);
    call.workspace = {workspace.address, definition.workspaceBytes(call, target)};
    if (call.workspace.bytes > workspace.bytes)
      throw std::logic_error("the workload's workspace is too small");

    kernels::Work work = definition.work(call);
    add(device.prepare(kComputeProbes, call), std::llround(work.flops), std::llround(work.bytes));

    if (work.shape.batch > 0) {
      MatmulLoad load = loadOf(work.shape, device.gpuTraits().multiprocessors);
      probes.back().sample.load.flops += load.flops;
      probes.back().sample.load.flopsPerStartDepth += load.flopsPerStartDepth;
    }
  }

  void add(Task task, int64_t flops, int64_t bytes) {
    Probe &probe = probes.back();
    probe.tasks.push_back(std::move(task));
    probe.sample.calls += 1;
    probe.sample.flops += static_cast<double>(flops);
    probe.sample.bytes += static_cast<double>(bytes);
  }

  Device &device;
  Communicator &communicator;
  Pool operands, results;
  kernels::Target target;
  kernels::Scratch workspace;
};

} // namespace

Workload Workload::typical(plan::Target target) {
  if (target == plan::Target::Cuda)
    return {.layers = {{2048, 4, 1024}, {4096, 1, 2048}, {4096, 2, 4096}},
            .headSize = 128,
            .bufferBytes = {16 * kMiB, 48 * kMiB, 256 * kMiB},
            .poolBytes = 1024 * kMiB,
            .seconds = 3,
            .target = target};
  return {.layers = {{256, 2, 64}, {256, 4, 256}, {512, 2, 128}, {768, 1, 512}, {1024, 1, 128}},
          .headSize = 64,
          .bufferBytes = {2 * kMiB, 8 * kMiB, 48 * kMiB},
          .poolBytes = 96 * kMiB,
          .seconds = 5};
}

std::vector<Probe> prepareProbes(const Workload &workload, int ranks, Device &device,
                                 Communicator &communicator) {
  ProbeBuilder builder(workload, device, communicator);
  builder.begin(&Rates::launchSeconds);
  for (int call = 0; call < kTinyCalls; ++call)
    builder.sum(kernels::kBufferAlignment);
  for (int64_t bytes : workload.bufferBytes)
    builder.begin(&Rates::memoryBandwidth).sum(bytes);
  builder.begin(&Rates::hostLinkBandwidth).hostCopies(workload.bufferBytes.back());

  for (Workload::Layer layer : workload.layers) {
    for (bool half : {false, true}) {
      ElementType type = half ? ElementType::BF16 : ElementType::F32;
      double Rates::*matmulRate = half ? &Rates::matmulHalf : &Rates::matmulF32;
      builder.begin(matmulRate)
          .linear(layer.rows * layer.rowLength, layer.hidden, 2 * layer.hidden, type);
      builder.begin(matmulRate).shallowProduct(layer.rowLength / 8, 2 * layer.hidden, type);
      builder.begin(half ? &Rates::attentionHalf : &Rates::attentionF32)
          .attention(layer, workload.headSize, type, /*tiled=*/!half);
    }

    if (workload.target == plan::Target::Cuda)
      builder.begin(&Rates::attentionTiled)
          .attention(layer, workload.headSize, ElementType::BF16, /*tiled=*/true);
  }

  if (ranks > 1) {
    builder.begin(&Rates::intraNodeLatency);
    for (int call = 0; call < kTinyCalls; call += 2)
      builder.collectives(0, ranks);
    for (int64_t bytes : workload.bufferBytes)
      builder.begin(&Rates::intraNodeBandwidth).collectives(bytes, ranks);
  }
  return std::move(builder.probes);
}

} // namespace zerocc::runtime
