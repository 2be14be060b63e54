// Writes a verified schedule as a plan.

#include "compiler/emit/Emit.h"

#include "compiler/emit/Commands.h"
#include "compiler/emit/Enums.h"
#include "passes/OptionTable.h"
#include "runtime/base/Error.h"
#include "runtime/formats/Calls.h"

#include <cstring>

using namespace mlir;
using namespace zerocc;
using namespace zerocc::sched;

template <typename T>
static T &append(std::vector<std::unique_ptr<T>> &tables) {
  return *tables.emplace_back(std::make_unique<T>());
}

static std::unique_ptr<plan::Span> spanOf(GlobalOp global) {
  return std::make_unique<plan::Span>(spanOf({global, 0, bytesOf(global.getType())}));
}

static void emitParameter(graph::ParameterOp op, plan::ParameterT &parameter) {
  parameter.name = op.getName();
  if (!op.getScalar())
    parameter.shape = op.getType().getShape();
  if (op.getParts() > 1)
    parameter.shape[0] *= op.getParts();
  parameter.chosen = op.getChosen();
  if (op.getPieces())
    for (StringRef piece : op.getPieces()->getAsValueRange<StringAttr>())
      parameter.pieces.emplace_back(piece);

  parameter.trainable = !op.getFrozen();
  if (op.getAliases())
    for (StringRef alias : op.getAliases()->getAsValueRange<StringAttr>())
      parameter.aliases.emplace_back(alias);
  parameter.initializer = toPlan(op.getInitializer());
  parameter.scale = op.getScale().convertToDouble();
  parameter.adapter = op.getAdapter();
  parameter.transposed = op.getTransposed();
}

static void emitBucket(zero::BucketOp op, const CommandEmitter &commands, Optimizer optimizer,
                       plan::BucketT &bucket) {
  bucket.algorithm = toPlan(op.getMuon() ? zero::Algorithm::MuonMomentum : algorithmOf(optimizer));
  for (auto [name, offset] : llvm::zip_equal(op.getParameters(), op.getOffsets()))
    bucket.slots.emplace_back(offset, commands.indexOf(name));
  bucket.elements = op.getType().getElements();
  zero::RankGroup shards =
      op.getShardType(op.getType().getElementType()).group(zero::Layout::Sharded);
  bucket.shards = std::make_unique<plan::Group>(shards.stride, shards.size);
  if (zero::RankGroup parts = op.getType().group(zero::Layout::Distinct); parts.size > 1)
    bucket.parts = std::make_unique<plan::Group>(parts.stride, parts.size);
  for (zero::ScaledTensor tensor : op.getScaledTensors())
    bucket.scaled.emplace_back(tensor.begin, tensor.end, tensor.groupElements, tensor.firstScale);
}

static void emitInput(GlobalOp global, plan::InputT &input) {
  using enum plan::InputKind;
  StringRef name = global.getName().drop_front(kInputPrefix.size());
  input.span = spanOf(global);
  input.kind = StringSwitch<plan::InputKind>(name)
                   .Case("input_ids", InputIds)
                   .Case("targets", Targets)
                   .Case("positions", Positions)
                   .Case("segments", Segments)
                   .Case("row_keys", RowKeys)
                   .Case("expected_count", ExpectedCount)
                   .Case("shard", Shard)
                   .Case("shares", Shares)
                   .Case("lengths", Lengths)
                   .Case("mean_count", MeanCount)
                   .Case("answers", Answers)
                   .Case("numbers", Numbers)
                   .StartsWith(graph::kColumnInput, Column);
  if (name.consume_front(graph::kColumnInput))
    name.getAsInteger(10, input.column);
}

static void emitConstant(GlobalOp global, std::vector<uint8_t> &image) {
  auto data = cast<DenseElementsAttr>(*global.getData());
  size_t begin = *global.getOffset(), end = begin + bytesOf(global.getType());
  image.resize(std::max(image.size(), end));
  // The raw data of a splat is its one element.
  for (ArrayRef<char> raw = data.getRawData(); begin < end; begin += raw.size())
    std::memcpy(&image[begin], raw.data(), raw.size());
}

static void emitGlobal(GlobalOp global, const CommandEmitter &commands, plan::PlanT &plan) {
  if (Attribute owner = kBucketAttr.get(global)) {
    plan::BucketT &bucket = *plan.buckets[commands.indexOf(owner)];
    if (global.getContents() == Contents::Moments) {
      (global.getDerived() ? bucket.feedback : bucket.moments).push_back(*spanOf(global));
      if (!global.getDerived())
        bucket.moment_types.push_back(toPlan(global.getType().getElementType()));
    } else if (global.getContents() == Contents::Other) {
      bucket.scales = spanOf(global);
    } else if (!global.getDerived()) {
      bucket.storage = spanOf(global);
      bucket.type = toPlan(global.getType().getElementType());
    }
  } else if (global.getData()) {
    emitConstant(global, plan.constants);
  } else if (global.getName().starts_with(kInputPrefix)) {
    emitInput(global, append(plan.inputs));
  } else if (global.getName() == kHyperparameters) {
    plan.hyperparameters = spanOf(global);
  } else if (global.getName() == kStepState) {
    plan.state = spanOf(global);
  } else if (global.getName() == kDecision) {
    plan.decision = spanOf(global);
  } else if (global.getName() == kScores) {
    plan.scores = spanOf(global);
  }
}

namespace {

class EntryEmitter {
public:
  EntryEmitter(CommandEmitter &commands, ArrayRef<Stream> streams, plan::EntryT &entry)
      : commands(commands), streams(streams), entry(entry) {}

  void emit(Block &block, int64_t trips) {
    plan::SectionT *section = nullptr;
    for (Operation &op : block) {
      if (auto marker = dyn_cast<graph::PhaseOp>(op)) {
        phase = toPlan(marker.getPhase());
      } else if (auto loop = dyn_cast<LoopOp>(op)) {
        emit(*loop.getBody(), loop.getTrips());
        section = nullptr;
      } else if (isIssued(&op)) {
        section = section ? section : &append(entry.sections);
        section->trips = trips;
        plan::OpT &emitted = append(section->ops);
        emit(&op, emitted);
        section->trip_seconds = std::max(section->trip_seconds, emitted.start + emitted.seconds);
      }
    }
  }

private:
  void emit(Operation *op, plan::OpT &emitted) {
    emitted.command = commands.emit(op);
    emitted.stream = llvm::find(streams, streamOf(op)) - streams.begin();
    emitted.place = kHostAttr.isOn(op) ? plan::Place::Host : plan::Place::Device;
    emitted.rank = kRankAttr.get(op).value_or(-1);
    emitted.phase = phase;
    emitted.needs_labels = graph::kNeedsLabelsAttr.get(op).value_or(0);

    if (DenseF64ArrayAttr time = kTimeAttr.get(op)) {
      emitted.start = time[0];
      emitted.seconds = time[1];
    }
    if (DenseI64ArrayAttr live = kLiveAttr.get(op))
      emitted.live_bytes.assign(live.asArrayRef().begin(), live.asArrayRef().end());
    if (entry.name == zero::kStepEntry)
      if (auto layer = op->getLoc()->findInstanceOf<NameLoc>())
        emitted.name = layer.getName().str();
  }

  CommandEmitter &commands;
  ArrayRef<Stream> streams;
  plan::EntryT &entry;
  plan::Phase phase = plan::Phase::Forward;
};

} // namespace

static std::unique_ptr<plan::TrainingT> describeTraining(ModuleOp module, const Options &options) {
  auto training = std::make_unique<plan::TrainingT>();
  training->type = options.type;
  training->stage = zero::requireMesh(module).getStage();
  training->micro_batch = options.microBatch;
  training->accumulation = options.accumulation;
  training->row_length = options.rowLength;
  training->neat_packing = options.neatPacking;
  training->tensorboard_folder = options.tensorBoardFolder;
  training->norm_type = options.normType;
  training->reproducible = options.reproducible;
  training->fp8 = options.fp8;
  training->objective = options.objective;
  training->pair_loss = options.pairLoss;
  training->has_reference = options.hasReference;
  training->scheduler = options.scheduler;
  for (const plan::SettingT &setting : options.settings)
    append(training->settings) = setting;

  module.walk([&](RecordLossOp loss) {
    if (loss.getRouting())
      training->expert_loads = elementsOf(loss.getRouting()) - 1;
  });
  return training;
}

static std::unique_ptr<plan::MemoryT> describeMemory(ModuleOp module, const Options &options) {
  MemoryAttr found = kMemoryAttr.get(module);
  auto memory = std::make_unique<plan::MemoryT>();
  memory->device_bytes = found.getDevice();
  memory->host_bytes = found.getHost();
  memory->disk_bytes = found.getDisk();
  memory->live_bytes_bound = found.getLive();
  memory->limit = options.memoryLimit;
  if (found.getDisk() > 0)
    memory->disk_path = options.extensions.diskPath;

  for (NamedAttribute held : found.getPeak()) {
    plan::MemoryUseT &use = append(memory->peak);
    use.kind = held.getName().str();
    use.bytes = cast<IntegerAttr>(held.getValue()).getInt();
  }
  for (unsigned kind = 0; kind <= getMaxEnumValForContents(); ++kind)
    memory->kinds.push_back(stringifyContents(static_cast<Contents>(kind)).str());
  return memory;
}

/// Says which kernels a GPU's step runs its attention on, if it has any.
static void describeAttention(ModuleOp module, plan::PredictionT &prediction) {
  SetVector<StringRef> used;
  module.lookupSymbol<func::FuncOp>(zero::kStepEntry).walk([&](sched::CallOp call) {
    kernels::Work work = call.getDefinition().work(call.describe());
    if (work.kind == kernels::WorkKind::Attention)
      used.insert(!work.half   ? "tiled, in float32"
                  : work.tiled ? "tiled, on tensor cores"
                               : "cuDNN");
  });
  if (used.empty())
    return;

  StringAttr whyTiled = graph::kWhyTiledAttr.get(module);
  plan::DecisionT &decision = append(prediction.decisions);
  decision.subject = "attention";
  decision.choice = llvm::join(used, ", and ");
  decision.reason = whyTiled ? whyTiled.str() : "it takes every call on this GPU";
}

static std::unique_ptr<plan::PredictionT> describePrediction(ModuleOp module) {
  PredictionAttr totals = kPredictionAttr.get(module);
  auto prediction = std::make_unique<plan::PredictionT>();
  prediction->step_seconds = totals.getStep().getValueAsDouble();
  prediction->exposed_seconds = totals.getExposed().getValueAsDouble();
  prediction->compute_seconds = totals.getCompute().getValueAsDouble();
  prediction->link_seconds = totals.getLink().getValueAsDouble();
  prediction->model_flops = totals.getFlops().getValueAsDouble();
  prediction->peak_flops = totals.getPeak().getValueAsDouble();

  for (zero::ReasonAttr why : zero::kPlanAttr.get(module).getReasons()) {
    plan::DecisionT &decision = append(prediction->decisions);
    decision.subject = why.getSubject();
    decision.choice = why.getChoice();
    decision.reason = why.getReason();
  }
  return prediction;
}

static void checkCallsRunOn(kernels::Target target, ModuleOp module) {
  SmallVector<sched::CallOp> calls; // an Error must not be thrown through a walk
  module.walk([&](sched::CallOp call) { calls.push_back(call); });
  for (sched::CallOp call : calls)
    if (kernels::Refusal refusal = call.getDefinition().checkTarget(call.describe(), target);
        !refusal.empty())
      fail("{}", refusal);
}

static void emitMesh(ModuleOp module, plan::PlanT &plan) {
  for (auto [kind, size] : zero::requireMesh(module).getAxes().getAxes()) {
    plan::AxisT &axis = append(plan.mesh);
    axis.kind = toPlan(kind);
    axis.size = size;
  }
}

/// Compute and collectives, and those of the others that have work.
static SmallVector<Stream> streamsOf(ModuleOp module) {
  PerStream<bool> isUsed;
  isUsed[Stream::Compute] = isUsed[Stream::Collectives] = true;
  module.walk([&](Operation *op) { isUsed[streamOf(op)] = true; });
  return llvm::filter_to_vector(kStreams, [&](Stream stream) { return isUsed[stream]; });
}

plan::PlanT zerocc::emitPlan(ModuleOp module, const Options &options) {
  checkCallsRunOn(plan::kernelTarget(options.target), module);

  plan::PlanT plan;
  plan.version = plan::kPlanVersion;
  plan.target = options.target;
  plan.hardware = options.hardware;
  plan.world_size = options.worldSize;
  plan.ranks_per_node = options.ranksPerNode;
  emitMesh(module, plan);

  SmallVector<Stream> streams = streamsOf(module);
  for (Stream stream : streams)
    plan.streams.push_back(toPlan(stream));

  plan.training = describeTraining(module, options);
  plan.memory = describeMemory(module, options);
  plan.prediction = describePrediction(module);
  if (options.target == plan::Target::Cuda)
    describeAttention(module, *plan.prediction);
  if (ArrayAttr checks = graph::kChecksAttr.get(module))
    for (StringRef problem : checks.getAsValueRange<StringAttr>())
      plan.checks.emplace_back(problem);

  CommandEmitter commands(module);
  for (graph::ParameterOp parameter : module.getOps<graph::ParameterOp>())
    emitParameter(parameter, append(plan.parameters));
  for (zero::BucketOp bucket : module.getOps<zero::BucketOp>())
    emitBucket(bucket, commands, options.optimizer, append(plan.buckets));
  for (graph::KernelOp kernel : module.getOps<graph::KernelOp>())
    append(plan.kernels).name = kernel.getName();
  for (GlobalOp global : module.getOps<GlobalOp>())
    emitGlobal(global, commands, plan);
  plan.constants_span = std::make_unique<plan::Span>(0, plan.constants.size(), plan::Place::Device);

  for (func::FuncOp function : module.getOps<func::FuncOp>()) {
    plan::EntryT &entry = append(plan.entries);
    entry.name = function.getName().split('.').first;
    entry.row_length = kRowLengthAttr.get(function).value_or(options.rowLength);
    EntryEmitter(commands, streams, entry).emit(function.front(), 1);
    entry.events = commands.takeEventCount();
  }
  return plan;
}
