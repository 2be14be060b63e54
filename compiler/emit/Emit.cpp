#include "compiler/emit/Emit.h"

#include "compiler/emit/Commands.h"
#include "passes/sched/Graft.h"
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
  static_assert(graph::getMaxEnumValForInitializer() ==
                static_cast<unsigned>(plan::Initializer::MAX));
  parameter.name = op.getName();
  if (!op.getScalar())
    parameter.shape = op.getType().getShape();
  parameter.trainable = !op.getFrozen();
  if (op.getAliases())
    for (StringRef alias : op.getAliases()->getAsValueRange<StringAttr>())
      parameter.aliases.emplace_back(alias);
  parameter.initializer = static_cast<plan::Initializer>(op.getInitializer());
  parameter.scale = op.getScale().convertToDouble();
  parameter.adapter = op.getAdapter();
}

static plan::Algorithm algorithmOf(zero::BucketOp op, Optimizer optimizer) {
  static_assert(static_cast<int>(Optimizer::Adagrad) == static_cast<int>(plan::Algorithm::Adagrad));
  if (optimizer != Optimizer::Muon)
    return static_cast<plan::Algorithm>(optimizer);
  return op.getMuon() ? plan::Algorithm::MuonMomentum : plan::Algorithm::AdamW;
}

static void emitBucket(zero::BucketOp op, const CommandEmitter &commands, Optimizer optimizer,
                       plan::BucketT &bucket) {
  bucket.algorithm = algorithmOf(op, optimizer);
  for (auto [name, offset] : llvm::zip_equal(op.getParameters(), op.getOffsets()))
    bucket.slots.emplace_back(offset, commands.indexOf(name));
  bucket.elements = op.getType().getElements();
  zero::RankGroup shards =
      op.getShardType(op.getType().getElementType()).group(zero::Layout::Sharded);
  bucket.shards = std::make_unique<plan::Group>(shards.stride, shards.size);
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
                   .Case("shares", Shares)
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
  if (Attribute owner = global->getDiscardableAttr(kBucketAttr)) {
    plan::BucketT &bucket = *plan.buckets[commands.indexOf(owner)];
    if (global.getContents() == Contents::Moments) {
      (global.getDerived() ? bucket.feedback : bucket.moments).push_back(*spanOf(global));
      bucket.moment_types.resize(bucket.moments.size(), plan::DType::F32);
    } else if (!global.getDerived()) {
      bucket.storage = spanOf(global);
      bucket.type = planTypeOf(global.getType());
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
  }
}

namespace {

class EntryEmitter {
public:
  EntryEmitter(CommandEmitter &commands, plan::EntryT &entry) : commands(commands), entry(entry) {}

  void emit(Block &block, int64_t trips) {
    plan::SectionT *section = nullptr;
    for (Operation &op : block) {
      if (auto marker = dyn_cast<graph::PhaseOp>(op)) {
        phase = static_cast<plan::Phase>(marker.getPhase());
      } else if (auto loop = dyn_cast<LoopOp>(op)) {
        emit(*loop.getBody(), loop.getTrips());
        section = nullptr;
      } else if (isCommand(&op) || isa<RecordOp, WaitOp>(op)) {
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
    emitted.stream = streamOf(op);
    emitted.place = op->hasAttr(kHostAttr) ? plan::Place::Host : plan::Place::Device;
    if (auto rank = op->getAttrOfType<IntegerAttr>(kRankAttr))
      emitted.rank = rank.getInt();
    emitted.phase = phase;
    if (auto time = op->getAttrOfType<DenseF64ArrayAttr>(kTimeAttr)) {
      emitted.start = time[0];
      emitted.seconds = time[1];
    }
    if (auto live = op->getAttrOfType<DenseI64ArrayAttr>(kLiveAttr))
      emitted.live_bytes.assign(live.asArrayRef().begin(), live.asArrayRef().end());
    if (entry.name == zero::kStepEntry)
      if (auto layer = op->getLoc()->findInstanceOf<NameLoc>())
        emitted.name = layer.getName().str();
  }

  CommandEmitter &commands;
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
  training->scheduler = options.scheduler;
  for (const plan::SettingT &setting : options.settings)
    append(training->settings) = setting;
  return training;
}

static std::unique_ptr<plan::MemoryT> describeMemory(ModuleOp module, const Options &options) {
  auto found = module->getAttrOfType<DictionaryAttr>(kMemoryAttr);
  auto memory = std::make_unique<plan::MemoryT>();
  memory->device_bytes = found.getAs<IntegerAttr>("device").getInt();
  memory->host_bytes = found.getAs<IntegerAttr>("host").getInt();
  memory->live_bytes_bound = found.getAs<IntegerAttr>("live").getInt();
  if (auto disk = found.getAs<IntegerAttr>("disk")) {
    memory->disk_bytes = disk.getInt();
    memory->disk_path = options.extensions.diskPath;
  }
  memory->limit = options.memoryLimit;
  for (NamedAttribute held : found.getAs<DictionaryAttr>("peak")) {
    plan::MemoryUseT &use = append(memory->peak);
    use.kind = held.getName().str();
    use.bytes = cast<IntegerAttr>(held.getValue()).getInt();
  }
  for (unsigned kind = 0; kind <= getMaxEnumValForContents(); ++kind)
    memory->kinds.push_back(stringifyContents(static_cast<Contents>(kind)).str());
  return memory;
}

static std::unique_ptr<plan::PredictionT> describePrediction(ModuleOp module) {
  auto totals = module->getAttrOfType<DictionaryAttr>(kPredictionAttr);
  auto total = [&](StringRef name) { return totals.getAs<FloatAttr>(name).getValueAsDouble(); };
  auto prediction = std::make_unique<plan::PredictionT>();
  prediction->step_seconds = total("step");
  prediction->exposed_seconds = total("exposed");
  prediction->compute_seconds = total("compute");
  prediction->link_seconds = total("link");
  prediction->model_flops = total("flops");
  prediction->peak_flops = total("peak");
  auto outcome = module->getAttrOfType<DictionaryAttr>(zero::kPlanAttr);
  if (auto decisions = outcome.getAs<ArrayAttr>("decisions"))
    for (ArrayAttr words : decisions.getAsRange<ArrayAttr>()) {
      plan::DecisionT &decision = append(prediction->decisions);
      decision.subject = cast<StringAttr>(words[0]).str();
      decision.choice = cast<StringAttr>(words[1]).str();
      decision.reason = cast<StringAttr>(words[2]).str();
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

static void emitMesh(plan::PlanT &plan) {
  for (auto [kind, size] : {std::pair(plan::AxisKind::Node, plan.world_size / plan.ranks_per_node),
                            std::pair(plan::AxisKind::Data, plan.ranks_per_node)}) {
    plan::AxisT &axis = append(plan.mesh);
    axis.kind = kind;
    axis.size = size;
  }
}

plan::PlanT zerocc::emitPlan(ModuleOp module, const Options &options) {
  checkCallsRunOn(plan::kernelTarget(options.target), module);

  plan::PlanT plan;
  plan.version = plan::kPlanVersion;
  plan.target = options.target;
  plan.hardware = options.hardware;
  plan.world_size = options.worldSize;
  plan.ranks_per_node = options.ranksPerNode;
  emitMesh(plan);
  plan.streams = {plan::StreamKind::Compute, plan::StreamKind::Collectives};
  plan.training = describeTraining(module, options);
  plan.memory = describeMemory(module, options);
  plan.prediction = describePrediction(module);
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
    auto shorter = function->getAttrOfType<IntegerAttr>(kRowLengthAttr);
    entry.name = function.getName().split('.').first;
    entry.row_length = shorter ? shorter.getInt() : options.rowLength;
    EntryEmitter(commands, entry).emit(function.front(), 1);
    entry.events = commands.takeEventCount();
  }
  return plan;
}
