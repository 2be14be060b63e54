// The benchmark of the CPU kernels; docs/benchmarks.md describes what it prints.

#include "kernels/Float16.h"
#include "kernels/Random.h"
#include "kernels/cpu/Calls.h"
#include "kernels/cpu/Kernels.h"
#include "kernels/cpu/Matmul.h"
#include "runtime/base/Error.h"
#include "runtime/base/Json.h"

#include <CLI/CLI.hpp>

#include <chrono>
#include <functional>

using namespace zerocc;
using namespace zerocc::kernels;

namespace {

constexpr int64_t kHidden = 576, kMlp = 1536, kVocabulary = 49152;
constexpr int64_t kHeads = 9, kKvHeads = 3, kHeadSize = 64;
constexpr std::pair<FloatType, const char *> kTypes[] = {{FloatType::F32, "f32"},
                                                         {FloatType::BF16, "bf16"}};

/// Numbers in (0, 1), aligned as the buffers of an arena are.
class Buffer {
public:
  Buffer(FloatType type, int64_t elements)
      : lines(elements * byteWidth(type) / kBufferAlignment + 1) {
    for (int64_t index = 0; index < elements; ++index)
      storeFloat(data(), type, index, uniform(1, 2, 3, static_cast<uint32_t>(index)));
  }

  void *data() { return lines.data(); }
  float *floats() { return static_cast<float *>(data()); }

private:
  struct alignas(kBufferAlignment) Line {
    std::byte bytes[kBufferAlignment];
  };
  std::vector<Line> lines;
};

/// Billions of `amount` a second, in the quickest of several runs.
double bestRate(double amount, const std::function<void()> &body) {
  using Clock = std::chrono::steady_clock;
  std::chrono::duration<double> best = std::chrono::hours(1), total{};
  for (int runs = 0; runs < 3 || total < std::chrono::milliseconds(100); ++runs) {
    auto start = Clock::now();
    body();
    std::chrono::duration<double> taken = Clock::now() - start;
    best = std::min(best, taken);
    total += taken;
  }
  return amount / best.count() / 1e9;
}

double twoDecimals(double value) { return std::round(value * 100) / 100; }

/// The three products of a linear layer whose weight is [outputs, inputs].
json::object timeLinear(cpu::Workspace &workspace, FloatType type, int64_t tokens, int64_t inputs,
                        int64_t outputs) {
  Buffer x(type, tokens * inputs), y(type, tokens * outputs), weight(type, outputs * inputs);
  Buffer result(FloatType::F32, std::max(tokens, inputs) * std::max(inputs, outputs));
  cpu::Matmuls matmuls(workspace);
  auto rate = [&](MatmulArguments args) {
    args.out = result.data();
    args.batch = 1;
    args.inputType = args.outputType = type;
    args.alpha = 1;
    matmuls.prepare(args);
    return twoDecimals(bestRate(2.0 * tokens * inputs * outputs, [&] { matmuls.run(args); }));
  };
  return {{"inputs", inputs},
          {"outputs", outputs},
          {"forward_gflops", rate({.a = x.data(),
                                   .b = weight.data(),
                                   .m = tokens,
                                   .n = outputs,
                                   .k = inputs,
                                   .transposeB = true})},
          {"input_gradient_gflops",
           rate({.a = y.data(), .b = weight.data(), .m = tokens, .n = inputs, .k = outputs})},
          {"weight_gradient_gflops", rate({.a = y.data(),
                                           .b = x.data(),
                                           .m = outputs,
                                           .n = inputs,
                                           .k = tokens,
                                           .transposeA = true})}};
}

/// The same for a stack of such weights that is larger than the caches, with uneven groups.
json::object timeExperts(cpu::Workspace &workspace, FloatType type, int64_t rowsOfGroup,
                         int64_t inputs, int64_t outputs) {
  constexpr int64_t kGroups = 32;
  std::vector<int32_t> sizes;
  for (int64_t pair = 0; pair < kGroups / 2; ++pair)
    for (int64_t sign : {1, -1})
      sizes.push_back(static_cast<int32_t>(rowsOfGroup + sign * pair * rowsOfGroup / kGroups));

  int64_t rows = kGroups * rowsOfGroup;
  Buffer xData(type, rows * inputs), yData(type, rows * outputs);
  Buffer weightData(type, kGroups * outputs * inputs);
  Operand x = {"", elementType(type), {rows, inputs}, xData.data()};
  Operand y = {"", x.type, {rows, outputs}, yData.data()};
  Operand weight = {"", x.type, {kGroups, outputs, inputs}, weightData.data()};

  cpu::CallContext context(workspace);
  auto rate = [&](Operand lhs, Operand rhs, const Operand &result, std::vector<Option> options) {
    Buffer out(type, result.elements());
    lhs.name = "lhs";
    rhs.name = "rhs";
    Call call = {"grouped_matmul",
                 {lhs,
                  rhs,
                  {"sizes", ElementType::I32, {kGroups}, sizes.data()},
                  {"result", result.type, result.shape, out.data()}},
                 std::move(options)};

    int64_t bytes = findCall(call.kernel)->workspaceBytes(call, Target::Cpu);
    Buffer scratch(FloatType::F32, bytes / 4);
    call.workspace = {scratch.data(), bytes};
    return twoDecimals(bestRate(2.0 * rows * inputs * outputs, cpu::prepare(context, call)));
  };
  return {{"inputs", inputs},
          {"outputs", outputs},
          {"forward_gflops", rate(x, weight, y, {{"transpose_rhs", 1}})},
          {"input_gradient_gflops", rate(y, weight, x, {})},
          {"weight_gradient_gflops", rate(y, x, weight, {{"transpose_lhs", 1}})}};
}

/// Counts only the pairs that the causal mask leaves: two products forward and five backward.
json::object timeAttention(cpu::Workspace &workspace, FloatType type, int64_t tokens) {
  Buffer q(type, tokens * kHeads * kHeadSize), out = q, dOut = q, dq = q;
  Buffer k(type, tokens * kKvHeads * kHeadSize), v = k, dk = k, dv = k;
  Buffer logSumExp(FloatType::F32, tokens * kHeads), delta = logSumExp;
  AttentionArguments forward = {.q = q.data(),
                                .k = k.data(),
                                .v = v.data(),
                                .out = out.data(),
                                .logSumExp = logSumExp.floats(),
                                .batch = 1,
                                .queryLength = tokens,
                                .keyLength = tokens,
                                .heads = kHeads,
                                .kvHeads = kKvHeads,
                                .headSize = kHeadSize,
                                .type = type,
                                .scale = 0.125F,
                                .causal = true};
  auto rate = [&](const auto &args, double products) {
    cpu::prepare(workspace, args);
    return twoDecimals(bestRate(products * tokens * (tokens + 1) * kHeads * kHeadSize,
                                [&] { cpu::run(workspace, args); }));
  };
  return {{"forward_gflops", rate(forward, 2)},
          {"backward_gflops", rate(AttentionGradArguments{forward, dOut.data(), dq.data(),
                                                          dk.data(), dv.data(), delta.floats()},
                                   5)}};
}

/// Counts bytes read plus bytes written, for `memcpy` too, in buffers larger than the caches.
json::object timeMemory(cpu::Workspace &workspace, FloatType type) {
  constexpr int64_t kElements = int64_t{1} << 25;
  Buffer gradient(type, kElements), copy = gradient;
  Buffer master(FloatType::F32, kElements), first = master, second = master;
  double copyRate = bestRate(8.0 * kElements, [&] {
    cpu::ThreadPool &pool = workspace.pool();
    pool.parallelForRanges(
        kElements, kElements / pool.size(), [&](int64_t begin, int64_t end, int) {
          memcpy(first.floats() + begin, master.floats() + begin, (end - begin) * sizeof(float));
        });
  });
  json::object result = {{"memcpy_gb_per_second", twoDecimals(copyRate)}};
  auto ratio = [&](const auto &args, double bytesPerElement) {
    return twoDecimals(bestRate(bytesPerElement * kElements, [&] { cpu::run(workspace, args); }) /
                       copyRate);
  };

  Hyperparameters hyperparameters = {.beta1 = 0.9, .beta2 = 0.999, .epsilon = 1e-8};
  StepDecision decision = {
      .learningRate = 1e-3, .gradientScale = 1, .biasCorrection1 = 1, .biasCorrection2 = 1};
  UpdateArguments update{.algorithm = Algorithm::AdamW,
                         .gradient = gradient.data(),
                         .master = master.floats(),
                         .firstMoment = first.floats(),
                         .secondMoment = second.floats(),
                         .copy = copy.data(),
                         .hyperparameters = &hyperparameters,
                         .decision = &decision,
                         .elements = kElements,
                         .gradientType = type,
                         .copyType = type};
  result["adamw_to_memcpy"] = ratio(update, 2 * byteWidth(type) + 24);

  auto updateRate = [&] { return bestRate(kElements, [&] { cpu::run(workspace, update); }); };
  double plainRate = updateRate();
  for (void *moment : {first.data(), second.data()})
    memset(moment, 0, kSigned8.bytesFor(kElements));
  update.quantizedMoments = true;
  result["adamw_8bit_time_to_adamw"] = twoDecimals(plainRate / updateRate());

  for (double p : {1.0, 2.0, 3.0, HUGE_VAL}) {
    int64_t statistics[kNormWords] = {};
    result[fmt::format("norm_{}_to_memcpy", p)] = ratio(
        PartialNormArguments{gradient.data(), statistics, kElements, 0, type, p}, byteWidth(type));
  }

  // Each sum reads what one before it wrote.
  auto timeSum = [&](const char *name, SumArguments args, int64_t pieces = 1) {
    args.pieceCount = pieces;
    args.elements = kElements / pieces;
    args.addendType = type;
    for (StoredType *stored : {&args.pieceType, &args.outType})
      *stored = stored->isQuantized() ? *stored : type;

    auto width = [](StoredType stored) { return 1.0 * stored.blockBytes() / stored.blockElements; };
    double perSum = width(args.outType) + (args.addend ? width(type) : 0) +
                    (args.feedback.error ? 2 * width(kQ8) : 0);
    result[fmt::format("{}_to_memcpy", name)] =
        ratio(args, width(args.pieceType) + perSum / pieces);
  };
  void *in = gradient.data(), *out = copy.data(), *blocks = first.data(), *more = second.data();
  timeSum("sum", {.pieces = in, .addend = out, .out = out});
  timeSum("quantize_q8", {.pieces = in, .out = more, .outType = kQ8});
  timeSum("dequantize_q8", {.pieces = more, .out = out, .pieceType = kQ8});
  SumArguments firstHop = {.pieces = in, .out = blocks, .outType = kQ4, .rows = 4, .columns = 8};
  timeSum("quantize_q4", firstHop);
  firstHop.feedback = {.error = more, .beta = 0.8F};
  timeSum("quantize_q4_feedback", firstHop);
  timeSum("requantize_q4", {.pieces = blocks, .out = more, .pieceType = kQ4, .outType = kQ4}, 8);
  timeSum("dequantize_add_q4", {.pieces = blocks, .addend = out, .out = out, .pieceType = kQ4}, 4);
  return result;
}

json::object timeAll(int threads, const std::string &only) {
  cpu::Workspace workspace(threads);
  json::array results;
  auto measure = [&](const char *kernel, json::object row, auto timeKernel) {
    if (!only.empty() && only != kernel)
      return;
    row["kernel"] = kernel;
    for (const auto &figure : timeKernel())
      row.insert(figure);
    results.push_back(std::move(row));
  };
  for (auto [type, name] : kTypes) {
    for (int64_t tokens : {512, 64}) {
      json::object labels = {{"type", name}, {"tokens", tokens}};
      for (auto [inputs, outputs] :
           {std::pair(kHidden, kHidden), {kHidden, kMlp}, {kMlp, kHidden}, {kHidden, kVocabulary}})
        measure("matmul", labels,
                [&] { return timeLinear(workspace, type, tokens, inputs, outputs); });
      measure("attention", labels, [&] { return timeAttention(workspace, type, tokens); });
    }
    for (int64_t rows : {32, 64, 256})
      for (auto [inputs, outputs] : {std::pair(1024, 1024), {512, 1536}})
        measure("experts", {{"type", name}, {"rows_of_group", rows}},
                [&] { return timeExperts(workspace, type, rows, inputs, outputs); });
    measure("memory", {{"type", name}}, [&] { return timeMemory(workspace, type); });
  }
  return {{"isa", cpu::isaName(cpu::bestIsa())}, {"threads", threads}, {"results", results}};
}

} // namespace

int main(int argc, char **argv) try {
  CLI::App app("Times the CPU kernels on the shapes of SmolLM2-135M and prints JSON");
  int threads = 1;
  std::string only;
  app.add_option("--threads", threads, "Threads for each kernel")->check(CLI::Range(1, 1024));
  app.add_option("--only", only, "One group of kernels")
      ->check(CLI::IsMember({"matmul", "attention", "experts", "memory"}));
  CLI11_PARSE(app, argc, argv);
  puts(json::serialize(timeAll(threads, only)).c_str());
  return 0;
} catch (const std::exception &error) {
  fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
