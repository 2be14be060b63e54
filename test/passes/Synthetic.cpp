#include "test/passes/Synthetic.h"

#include "dialects/sched/Sched.h"

namespace zerocc::planner {
namespace {

using kernels::WorkKind;

constexpr int64_t kHalf = 2;

/// For the planner's probes.
mlir::MLIRContext *sharedContext() {
  static mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  context.loadDialect<sched::SchedDialect>();
  return &context;
}

class Builder {
public:
  explicit Builder(const LayeredModel &model) : model(model) {}

  Problem build() && {
    int64_t width = model.width, matrix = 4 * width * width;
    int embedding = addTensor(matrix, TensorKind::Elementwise);
    int stream = addForward(WorkKind::Streaming, {}, embedding, width);
    for (int64_t layer = 0; layer < model.layers; ++layer) {
      int x = addForward(WorkKind::Streaming, {stream}, addTensor(width, TensorKind::Elementwise),
                         width);
      x = addForward(WorkKind::Matmul, {x}, addTensor(matrix, model.kind), 4 * width);
      x = addForward(WorkKind::Attention, {x}, {}, 2 * width);
      stream = addForward(WorkKind::Matmul, {x, stream}, addTensor(matrix / 2, model.kind), width);
    }
    int head = model.tied ? embedding : addTensor(matrix, TensorKind::Elementwise);
    int gradient = addForward(WorkKind::Matmul, {stream}, head, width);
    program.ops.back().repeatable = false;

    problem.infer = program;
    problem.infer.ops.push_back({.inputs = {gradient}});
    for (int op = static_cast<int>(program.ops.size()) - 1; op >= 0; --op)
      gradient = addBackward(op, gradient);
    program.ops.push_back({.backward = true, .inputs = {gradient}});
    problem.train = {program};
    return std::move(problem);
  }

private:
  int addTensor(int64_t elements, TensorKind kind) {
    problem.tensors.push_back({.elements = elements, .kind = kind});
    if (kind == TensorKind::Muon && elements > problem.muonRows * problem.muonColumns)
      std::tie(problem.muonRows, problem.muonColumns) =
          std::pair(model.width, elements / model.width);
    return static_cast<int>(problem.tensors.size()) - 1;
  }

  int addOp(Op op, int64_t bytes) {
    int output = static_cast<int>(program.activations.size());
    program.activations.push_back(
        {.bytes = bytes, .producer = static_cast<int>(program.ops.size())});
    op.outputs = {output};
    program.ops.push_back(std::move(op));
    return output;
  }

  int addForward(WorkKind kind, std::vector<int> inputs, std::optional<int> tensor,
                 int64_t outputWidth) {
    int64_t bytes = model.tokens * outputWidth * kHalf;
    int64_t perToken = tensor ? problem.tensors[*tensor].elements : model.tokens * outputWidth;
    double flops = kind == WorkKind::Streaming ? 0 : 2.0 * model.tokens * perToken;
    Op op{.work = {.kind = kind, .flops = flops, .bytes = 2.0 * bytes, .half = true},
          .repeatable = true,
          .inputs = std::move(inputs)};
    if (tensor)
      op.reads = {*tensor};
    return addOp(std::move(op), bytes);
  }

  /// It needs its forward op's first input and, unless that is the lookup, its weight.
  int addBackward(int index, int gradient) {
    const Op &forward = program.ops[index];
    Op op{.work = forward.work, .backward = true, .inputs = {gradient}};
    op.work.flops *= 2;
    if (index > 0) {
      op.inputs.push_back(forward.inputs.front());
      op.reads = forward.reads;
    }
    for (int tensor : forward.reads) {
      if (problem.tensors[tensor].kind == TensorKind::Frozen)
        continue;
      op.writesGradients.push_back(tensor);
      if (tensor > 0 || index == 0)
        op.gradients.push_back(tensor);
    }
    int64_t bytes = index > 0 ? program.activations[forward.inputs.front()].bytes : 0;
    return addOp(std::move(op), bytes);
  }

  const LayeredModel &model;
  Problem problem;
  Program program;
};

} // namespace

Problem layeredProblem(const LayeredModel &model) {
  Problem problem = Builder(model).build();
  problem.costs = {.rates = {.matmulHalf = 500e12,
                             .attentionHalf = 300e12,
                             .memoryBandwidth = 2e12,
                             .launchSeconds = 3e-6,
                             .intraNodeBandwidth = 300e9,
                             .intraNodeLatency = 10e-6,
                             .interNodeBandwidth = 25e9,
                             .interNodeLatency = 10e-6,
                             .overlapPenalty = 0.1},
                   .ranksPerNode = 4};
  problem.options.worldSize = 8;
  problem.weightType = problem.gradientType = mlir::BFloat16Type::get(sharedContext());
  problem.options.extensions.secondaryGroup = 1;
  problem.options.stage = 3;
  if (model.kind == TensorKind::Muon)
    problem.options.optimizer = Optimizer::Muon;
  return problem;
}

Problem drawProblem(Draw &draw, int64_t mostLayers) {
  Problem problem =
      layeredProblem({.layers = draw.between(1, mostLayers),
                      .width = draw.among({520, 1024, 2048}),
                      .tokens = draw.among({256, 2048, 8192}),
                      .tied = draw.among({false, true}),
                      .kind = draw.among({TensorKind::Elementwise, TensorKind::Elementwise,
                                          TensorKind::Muon, TensorKind::Frozen})});
  problem.costs.ranksPerNode = draw.among({2, 3, 8});
  problem.options.worldSize = problem.costs.ranksPerNode * draw.among({1, 2, 4});
  problem.costs.rates.interNodeBandwidth = draw.among({5e9, 50e9, 400e9});
  problem.options.accumulation = draw.among({1, 2, 4, 9});
  return problem;
}

SizeBounds drawBounds(Draw &draw) {
  auto bound = [&](int64_t unit) -> std::optional<int64_t> {
    return draw.among({false, true}) ? std::optional(unit * draw.among({0, 1, 3, 10, 40}))
                                     : std::nullopt;
  };
  constexpr int64_t kMatrices = 2'000'000, kNorms = 600;
  return {.reduceBucket = bound(kMatrices),
          .allGatherBucket = bound(kMatrices),
          .prefetch = bound(kMatrices),
          .maxLive = bound(kMatrices),
          .maxReuseDistance = bound(kMatrices),
          .parameterPersistence = bound(kNorms),
          .modelPersistence = bound(kNorms)};
}

} // namespace zerocc::planner
