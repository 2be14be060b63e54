// Reduces a module to what the planner needs: tensors, the work of each op, and the flow of data.

#include "passes/zero/Describe.h"

#include "dialects/sched/Access.h"
#include "kernels/FourBit.h"
#include "passes/Aliasing.h"
#include "passes/Costs.h"
#include "passes/Utilities.h"
#include "passes/planner/Declare.h"
#include "passes/zero/MuonRounds.h"

#include <cmath>

using namespace mlir;
using namespace zerocc;

static int64_t aligned(int64_t bytes) { return llvm::alignTo(bytes, kernels::kBufferAlignment); }

/// If `gradient` is all that one call computes, or several that each add to the one before, then
/// `sched-accumulate` can redirect them. Returns the first of them, or else null.
static Operation *firstAccumulatingCall(Value gradient) {
  while (gradient.hasOneUse() && gradient.getDefiningOp<graph::ReshapeOp>())
    gradient = gradient.getDefiningOp()->getOperand(0);

  graph::LibraryCall call;
  for (Value term = gradient; term; term = call.getInPlaceInput()) {
    call = term.getDefiningOp<graph::LibraryCall>();
    if (!call || !term.hasOneUse() || !call.getDefinition().signature.accumulates)
      return nullptr;
  }
  return call;
}

/// `zero-recompute` can join such a tile again.
static bool isComputedForOneUse(Value tile) {
  while (tile.hasOneUse() && tile.getDefiningOp<graph::ReshapeOp>())
    tile = tile.getDefiningOp()->getOperand(0);
  return tile.hasOneUse() && tile.getDefiningOp() && isCompute(tile.getDefiningOp());
}

namespace {

using TensorIndices = DenseMap<StringRef, int>;

class FunctionDescriber {
public:
  FunctionDescriber(const planner::Problem &problem, const SymbolTable &symbols,
                    const TensorIndices &tensorOf, ProgramSource &source)
      : problem(problem), symbols(symbols), tensorOf(tensorOf), source(source) {}

  planner::Program run() && {
    if (StringAttr variant = graph::kVariantAttr.get(source.function))
      program.description = variant.str();
    program.tiles = graph::kTilesAttr.get(source.function).value_or(1);

    for (Operation &op : source.function.getOps()) {
      if (auto phase = dyn_cast<graph::PhaseOp>(op))
        isBackward = phase.getPhase() == graph::Phase::Backward;
      else if (auto read = dyn_cast<graph::ReadOp>(op))
        pendingReads.push_back(read);
      else if (auto gradient = dyn_cast<graph::GradientOp>(op))
        addGradient(gradient);
      else if (isCompute(&op) || isa<func::ReturnOp>(op))
        addOp(&op);
      else if (op.getNumResults() == 1)
        addAlias(&op);
    }
    return std::move(program);
  }

private:
  using Activations = SmallVector<int, 1>;

  /// Keeps the producers from running again: only a compute op can be given their second results.
  void forbidRepeats(ArrayRef<int> activations) {
    for (int activation : activations)
      program.ops[program.activations[activation].producer].repeatable = false;
  }

  /// Each names the next, round in a ring.
  void makePartners(ArrayRef<int> tiles) {
    for (auto [index, tile] : llvm::enumerate(tiles))
      program.ops[program.activations[tile].producer].partners.push_back(
          program.activations[tiles[(index + 1) % tiles.size()]].producer);
  }

  /// A view or a row concat is its operands' memory.
  void addAlias(Operation *op) {
    Activations parts;
    for (Value operand : op->getOperands())
      llvm::append_range(parts, activationsOf.lookup(operand));
    if (joinsTiles(op) && llvm::all_of(op->getOperands(), isComputedForOneUse))
      makePartners(parts);
    else if (!isView(op))
      forbidRepeats(parts);

    // The whole is allocated as soon as its first part is written.
    if (isRowConcat(op) && !parts.empty()) {
      int first = *llvm::min_element(parts);
      for (int part : parts) {
        program.activations[part].isPart = true;
        if (part != first)
          program.activations[first].bytes += std::exchange(program.activations[part].bytes, 0);
      }
    }
    activationsOf[op->getResult(0)] = parts;
  }

  int addOutput(planner::Op &described, int64_t bytes) {
    described.outputs.push_back(std::ssize(program.activations));
    program.activations.push_back({aligned(bytes), static_cast<int>(program.ops.size())});
    return described.outputs.back();
  }

  void describeWork(Operation *op, planner::Op &described) {
    if (auto collective = dyn_cast<zero::Collective>(op)) {
      int64_t whole = std::max(sched::bytesOf(op->getOperand(0)), sched::bytesOf(op->getResult(0)));
      described.collective = {collective.getKind(), whole, collective.getGroup(meshFor(problem))};
    } else if (isCompute(op)) {
      described.work = workOf(op, symbols);
    }
    described.repeatable = isCompute(op) && !isBackward;

    if (Value reused = reusableOperand(op)) {
      // What is no activation is zeros, which are written first.
      if (activationsOf.lookup(reused).empty())
        described.work.bytes += sched::bytesOf(reused);
      else
        described.reused = activationsOf[reused].front();
    }
  }

  void addOp(Operation *op) {
    planner::Op described{.backward = isBackward};
    for (Value operand : op->getOperands())
      llvm::append_range(described.inputs, activationsOf.lookup(operand));
    for (graph::ReadOp read : pendingReads)
      described.reads.push_back(tensorOf.at(read.getParameter()));
    described.gradients = std::exchange(pendingGradients, {});

    describeWork(op, described);
    if (!isCompute(op))
      forbidRepeats(described.inputs);

    for (Value result : op->getResults())
      activationsOf[result] = {addOutput(described, sched::bytesOf(result))};
    if (auto call = dyn_cast<graph::LibraryCall>(op))
      if (int64_t bytes = call.getWorkspaceBytes(problem.costs.target); bytes > 0)
        addOutput(described, bytes);

    program.ops.push_back(std::move(described));
    source.sites.push_back({op, std::exchange(pendingReads, {}), op});
  }

  /// A gradient's bucket holds it, and the running sums that it is made from.
  void addGradient(graph::GradientOp gradient) {
    int tensor = tensorOf.at(gradient.getParameter());
    if (program.ops.empty()) {
      pendingGradients.push_back(tensor);
    } else {
      program.ops.back().gradients.push_back(tensor);
      source.sites.back().last = gradient;
    }

    if (Operation *first = firstAccumulatingCall(gradient.getValue())) {
      program.accumulatedInPlace.insert(tensor);
      if (isa<graph::LookupGradOp>(first))
        program.lookedUp.insert(tensor);
    }

    Activations parts = activationsOf.lookup(gradient.getValue());
    forbidRepeats(parts);
    while (!parts.empty()) {
      planner::Activation &part = program.activations[parts.pop_back_val()];
      planner::Op &producer = program.ops[part.producer];
      part.bytes = 0;
      producer.writesGradients.push_back(tensor);
      if (producer.reused)
        parts.push_back(*producer.reused);
    }
  }

  const planner::Problem &problem;
  const SymbolTable &symbols;
  const TensorIndices &tensorOf;
  ProgramSource &source;

  planner::Program program;
  DenseMap<Value, Activations> activationsOf;
  bool isBackward = false;
  /// These belong to the next op.
  SmallVector<graph::ReadOp, 1> pendingReads;
  std::vector<int> pendingGradients;
};

} // namespace

/// A batch of n matrices takes the memory of one matrix whose sides are sqrt(n) times as long.
static void describeMuon(ArrayRef<RankedTensorType> matrices, int64_t parts,
                         planner::Problem &problem) {
  // Three matrices and the smaller square are alive at once.
  auto need = [](int64_t rows, int64_t columns) {
    return 3 * rows * columns + std::min(rows, columns) * std::min(rows, columns);
  };

  const StepOptions &options = problem.options;
  for (auto [matrix, batch] : chooseMuonBatches(
           matrices, std::max<int64_t>(options.worldSize / parts, 1), options.reproducible)) {
    int64_t rows = std::ceil(std::sqrt(batch) * matrix.getDimSize(0));
    int64_t columns = std::ceil(std::sqrt(batch) * matrix.getDimSize(1));
    if (need(rows, columns) > need(problem.muonRows, problem.muonColumns))
      std::tie(problem.muonRows, problem.muonColumns) = std::pair(rows, columns);
  }
}

static TensorIndices describeTensors(ModuleOp module, func::FuncOp train,
                                     Description &description) {
  planner::Problem &problem = description.problem;
  problem.weightType = Float32Type::get(module.getContext());

  TensorIndices tensorOf;
  // By the number of parts that their parameters have.
  llvm::MapVector<int64_t, SmallVector<RankedTensorType>> muonMatrices;
  description.weights = weightsOf(module);

  for (const Weight &weight : description.weights) {
    planner::Tensor tensor{.elements = weight.type.getNumElements(),
                           .distinct = weight.first().getParts() > 1,
                           .format = {.stored = weight.stored() != nullptr,
                                      .smallMoments = weight.first().getSmallMoments() &&
                                                      !weight.first().getFrozen()}};
    if (weight.stored())
      problem.storedType = weight.stored();

    if (weight.first().getFrozen()) {
      tensor.kind = planner::TensorKind::Frozen;
    } else if (problem.options.optimizer == Optimizer::Muon && weight.first().getHiddenMatrix()) {
      tensor.kind = planner::TensorKind::Muon;
      for (graph::ParameterOp parameter : weight.parameters)
        muonMatrices[parameter.getParts()].append(parameter.getType().getNumElements() /
                                                      parameter.getMatrixType().getNumElements(),
                                                  parameter.getMatrixType());
    }

    tensorOf[weight.name] = std::ssize(problem.tensors);
    problem.tensors.push_back(tensor);
    problem.weightType = weight.type.getElementType();
  }
  for (const auto &[parts, matrices] : muonMatrices)
    describeMuon(matrices, parts, problem);

  problem.gradientType = problem.weightType;
  for (graph::GradientOp gradient : train.getOps<graph::GradientOp>())
    problem.gradientType = graph::elementTypeOf(gradient.getValue());
  return tensorOf;
}

/// The mesh gets the axes that the model's collectives name.
static LogicalResult describeAxes(func::FuncOp train, planner::Problem &problem) {
  DenseMap<zero::AxisKind, int64_t> ranksAlong;
  for (zero::CommunicateOp op : train.getOps<zero::CommunicateOp>()) {
    int64_t ranks = op.getRanks();
    if (ranksAlong.try_emplace(op.getAxis(), ranks).first->second != ranks)
      return op.emitOpError("gives its axis another length than an earlier op does");
  }

  problem.expertRanks = ranksAlong.lookup_or(zero::AxisKind::Expert, 1);
  problem.sequenceRanks = ranksAlong.lookup_or(zero::AxisKind::Sequence, 1);
  return success();
}

static int64_t statisticsBytesOf(func::FuncOp train, const StepOptions &options) {
  return sizeof(int64_t) * statisticsWordsFor(options.worldSize, options.accumulation,
                                              routingOf(train), scoresOf(train));
}

static int64_t fixedBytesOf(func::FuncOp train, const planner::Problem &problem) {
  const StepOptions &options = problem.options;

  // The step's batch, and the copy that a micro-batch works on.
  int64_t inputs = 0;
  for (BlockArgument input : train.getArguments())
    inputs += (options.accumulation + 1) * aligned(sched::bytesOf(input));

  DenseSet<Attribute> seen;
  int64_t constants = 0;
  for (graph::ConstantOp constant : train.getOps<graph::ConstantOp>())
    if (seen.insert(constant.getValue()).second)
      constants += aligned(sched::bytesOf(constant.getResult()));

  // Each rank's own, the all-reduced ones, and the scores among them that the host reads.
  int64_t statistics = (scoresOf(train) ? 3 : 2) * aligned(statisticsBytesOf(train, options));

  // The step's records and scalars, and the ranges that each bucket's weight decay spares.
  constexpr int64_t kRecords = 4;
  int64_t small =
      kRecords * kernels::kRecordBytes + std::ssize(problem.tensors) * kernels::kBufferAlignment;

  return inputs + constants + statistics + small;
}

/// At most: each tensor's scales in a buffer of their own, and in FP8 where it starts and every
/// rank's maximum of it.
static int64_t scaleBytesOf(const Description &description) {
  int64_t bytes = 0, maxima = 0;
  for (const Weight &weight : description.weights) {
    if (auto blocks = dyn_cast_if_present<zero::BlocksType>(weight.stored())) {
      int64_t groups = llvm::divideCeil(weight.type.getNumElements(), weight.groupElements());
      bytes += blocks.isNested() ? aligned(groups * sizeof(kernels::ScaleGroup)) : 0;
    } else if (weight.stored()) {
      bytes += 2 * kernels::kBufferAlignment;
      maxima += sizeof(float);
    }
  }
  return bytes + aligned(maxima) + aligned(maxima * description.problem.options.worldSize);
}

FailureOr<Description> zerocc::describe(ModuleOp module, const StepOptions &options) {
  Description description{
      .problem = {.options = options, .costs = costModelOf(module, options.worldSize)}};
  planner::Problem &problem = description.problem;

  int64_t node = problem.costs.ranksPerNode;
  if (options.worldSize < 1 || node < 1 || options.worldSize % node != 0 ||
      options.stage.value_or(0) < 0 || options.stage > 3 || options.accumulation < 1)
    return emitError(module.getLoc(),
                     "the ranks must fill whole nodes, the stage be at most 3, and "
                     "the accumulation at least 1");

  SmallVector<func::FuncOp> variants = variantsOf(module, kTrainFunction);
  TensorIndices tensorOf = describeTensors(module, variants.front(), description);
  if (failed(describeAxes(variants.front(), problem)))
    return failure();

  std::optional<int64_t> secondary = options.extensions.secondaryGroup;
  if (planner::shardGroup(problem) < 1 || !planner::meshFor(problem) ||
      options.worldSize % (problem.expertRanks * problem.sequenceRanks) != 0 ||
      (secondary > 0 && planner::shardGroup(problem) % *secondary != 0))
    return emitError(module.getLoc(), "the groups must divide the world and each other");

  SymbolTable symbols(module);
  auto describeFunction = [&](ProgramSource &source) {
    return FunctionDescriber(problem, symbols, tensorOf, source).run();
  };
  for (func::FuncOp variant : variants) {
    description.train.push_back({variant, {}});
    problem.train.push_back(describeFunction(description.train.back()));
  }

  description.infer.function = symbols.lookup<func::FuncOp>(kInferFunction);
  if (description.infer.function)
    problem.infer = describeFunction(description.infer);

  problem.fixedBytes = fixedBytesOf(variants.front(), problem) + scaleBytesOf(description);
  problem.metricBytes =
      statisticsBytesOf(variants.front(), options) -
      sizeof(int64_t) * kernels::statisticsWords(options.worldSize, options.accumulation);
  return description;
}
