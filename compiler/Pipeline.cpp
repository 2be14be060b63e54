#include "compiler/Pipeline.h"

#include "compiler/emit/Emit.h"
#include "passes/Costs.h"
#include "passes/Passes.h"
#include "passes/sched/Graft.h"
#include "runtime/base/Format.h"
#include "runtime/formats/Calls.h"

#include "mlir/Pass/PassManager.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace zerocc;

void zerocc::loadDialects(MLIRContext &context) { context.loadDialect<sched::SchedDialect>(); }

static std::string nameOf(plan::DType type) { return std::string(plan::typeName(type)); }

/// Under Muon, AdamW updates what Muon does not.
static zero::Algorithm algorithmOf(Optimizer optimizer) {
  switch (optimizer) {
  case Optimizer::AdamW:
  case Optimizer::Muon:
    return zero::Algorithm::AdamW;
  case Optimizer::Adam:
    return zero::Algorithm::Adam;
  case Optimizer::Lion:
    return zero::Algorithm::Lion;
  case Optimizer::Sgd:
    return zero::Algorithm::Sgd;
  case Optimizer::Adagrad:
    return zero::Algorithm::Adagrad;
  }
  llvm_unreachable("unknown optimizer");
}

static std::string nameOf(Offload offload) {
  constexpr const char *kNames[] = {"device", "auto", "host", "disk"};
  return kNames[static_cast<size_t>(offload)];
}

/// Quantised gradients are summed in an order that depends on the nodes.
static bool addsInFixedOrder(const Options &options) {
  return options.reproducible && !options.extensions.quantizedGradients;
}

static ZeroPlanOptions planOptions(const Options &options, int64_t budget) {
  const SizeBounds &bounds = options.bounds;
  const Extensions &extensions = options.extensions;
  return {.worldSize = options.worldSize,
          .accumulation = options.accumulation,
          .stage = options.stage.value_or(-1),
          .recompute = options.recompute ? *options.recompute : -1,
          .memoryLimit = budget,
          .accumulatorBytes = plan::byteWidth(options.accumulationType),
          .moments = zero::momentCount(algorithmOf(options.optimizer)),
          .fixedPolicy = options.fixedPolicy,
          .reproducible = addsInFixedOrder(options),
          .muon = options.optimizer == Optimizer::Muon,
          .shardGroup = extensions.shardGroup.value_or(0),
          .secondaryGroup = extensions.secondaryGroup.value_or(-1),
          .quantizedWeights = extensions.quantizedWeights,
          .quantizedFrozen = extensions.quantizedFrozen,
          .quantizedGradients = extensions.quantizedGradients,
          .feedback = extensions.feedback.has_value(),
          .offloadState = nameOf(extensions.optimizer),
          .offloadWeights = nameOf(extensions.parameters),
          .reduceBucket = bounds.reduceBucket.value_or(-1),
          .allGatherBucket = bounds.allGatherBucket.value_or(-1),
          .prefetch = bounds.prefetch.value_or(-1),
          .maxLive = bounds.maxLive.value_or(-1),
          .maxReuseDistance = bounds.maxReuseDistance.value_or(-1),
          .parameterPersistence = bounds.parameterPersistence.value_or(-1),
          .modelPersistence = bounds.modelPersistence.value_or(-1)};
}

/// One micro-batch's mathematics, which no layout changes. Given `chunkRows`, the loss has no
/// variants.
static void addGraphPasses(PassManager &passes, const Options &options, IntegerAttr chunkRows) {
  if (options.exported) {
    passes.addPass(createGraphFuseAttention());
    passes.addPass(createGraphSimplifyLayout());
    passes.addPass(createGraphRelaxResiduals());
  }
  if (const std::optional<LoraOptions> &lora = options.lora)
    passes.addPass(
        createGraphLora({lora->rank, lora->scale, lora->dropout, llvm::to_vector(lora->targets),
                         llvm::to_vector(lora->tokenMatrices), llvm::to_vector(lora->tokens)}));
  passes.addPass(createGraphFuseLoss({chunkRows ? chunkRows.getInt() : 0}));
  if (!options.reproducible && !chunkRows)
    passes.addPass(createGraphVaryLoss());
  passes.addPass(createGraphAutodiff());
  passes.addPass(createGraphDecompose());
  passes.addPass(createGraphAutocast({nameOf(options.type), nameOf(options.wireType)}));
  passes.addPass(createGraphVerifyPrecision());
  passes.addPass(createGraphFuse());
}

/// From the planner's decisions to a placed schedule.
static void addApplyingPasses(PassManager &passes, const Options &options, bool liveBytes) {
  passes.addPass(createZeroSelect());
  passes.addPass(createZeroRecompute());
  passes.addPass(createZeroBucket());
  passes.addPass(createZeroPrefetch());

  passes.addPass(createGraphBuildStep({options.accumulation}));
  passes.addPass(
      createZeroPartition({nameOf(options.accumulationType), addsInFixedOrder(options)}));
  passes.addPass(createZeroQuantizeWeights());
  passes.addPass(createZeroSecondaryShards());
  ErrorFeedback feedback = options.extensions.feedback.value_or(ErrorFeedback{.resetPeriod = 0});
  passes.addPass(createZeroQuantizeGradients({feedback.beta, feedback.resetPeriod}));
  passes.addPass(createZeroFuseUpdate(
      {zero::stringifyAlgorithm(algorithmOf(options.optimizer)).str(), options.decayAll}));
  passes.addPass(createZeroOffload());
  passes.addPass(createZeroVerify());
  if (options.optimizer == Optimizer::Muon) {
    passes.addPass(createZeroExpandMuon());
    passes.addPass(createGraphFuse());
  }

  passes.addPass(createSchedLower());
  if (!options.reproducible)
    passes.addPass(createSchedAccumulate());
  passes.addPass(createSchedStreams());
  passes.addPass(createSchedPlace({liveBytes}));
}

/// `FILE:LINE: ` for an op that a user wrote, or the layer's name for one that was imported.
static std::string placeOf(Location location) {
  if (auto file = location->findInstanceOf<FileLineColLoc>(); file && file.getLine() > 0)
    return fmt::format("{}:{}: ", file.getFilename().str(), file.getLine());
  auto layer = location->findInstanceOf<NameLoc>();
  return layer ? layer.getName().str() + ": " : "";
}

static int64_t recorded(ModuleOp module, StringRef attribute, StringRef field) {
  return module->getAttrOfType<DictionaryAttr>(attribute).getAs<IntegerAttr>(field).getInt();
}

/// CPU ranks take both arenas from the same memory.
static int64_t hostLimit(ModuleOp module, const Options &options) {
  bool shared = options.target == plan::Target::Cpu;
  return std::max<int64_t>(1, options.hostMemoryLimit -
                                  (shared ? recorded(module, sched::kMemoryAttr, "device") : 0));
}

namespace {

/// A budget that no plan meets, which makes the planner take its smallest.
constexpr int64_t kNoRoom = 0;

class Compilation {
public:
  /// With `longest`, the placed schedule of longer rows, `module` shares its buckets and globals.
  Compilation(ModuleOp module, const Options &options, bool printIr, ModuleOp longest = {})
      : options(options), printIr(printIr), longest(longest),
        handler(module.getContext(), [this](Diagnostic &diagnostic) { note(diagnostic); }) {
    module.getContext()->disableMultithreading();
    module.getContext()->printOpOnDiagnostic(false);
    setCostModel(module, {options.rates, options.ranksPerNode}, plan::kernelTarget(options.target));
    // Chunks like those of the longest take no more memory, and the same kernels.
    IntegerAttr chunkRows =
        longest ? followed().getAs<IntegerAttr>(graph::kChunkRowsAttr.name) : IntegerAttr();
    run(module, [&](PassManager &passes) { addGraphPasses(passes, options, chunkRows); });
    modelWarnings = warnings;
  }

  /// Returns the bytes that the planner expects.
  int64_t decide(ModuleOp module, int64_t budget) {
    warnings = modelWarnings;
    ZeroPlanOptions planning = planOptions(options, budget);
    if (longest)
      llvm::append_range(planning.followed,
                         followed().getAs<DenseI32ArrayAttr>("settings").asArrayRef());
    run(module, [&](PassManager &passes) { passes.addPass(createZeroPlan(planning)); });
    return recorded(module, zero::kPlanAttr, "bytes");
  }

  /// Returns the bytes that placement needs.
  int64_t apply(ModuleOp module) {
    run(module, [&](PassManager &passes) { addApplyingPasses(passes, options, !longest); });
    return longest ? arenaBeside(module, longest, zero::Place::Device)
                   : recorded(module, sched::kMemoryAttr, "device");
  }

  /// Decides and applies, and returns the bytes needed, which may be over `limit`. The planner
  /// counts live bytes, and placement may need a little more. Then it plans again with that much
  /// less, and at last for the least memory.
  int64_t fit(ModuleOp module, int64_t budget, int64_t limit) {
    constexpr int kAttempts = 4;
    for (int attempt = 1;; ++attempt) {
      OwningOpRef<ModuleOp> trial = module.clone();
      int64_t expected = decide(*trial, budget), need = apply(*trial);
      if (need <= limit || budget == kNoRoom ||
          (attempt == 1 && expected > budget && need > 2 * limit)) {
        module->setAttrs(trial.get()->getAttrDictionary());
        module.getBodyRegion().takeBody(trial->getBodyRegion());
        return need;
      }
      budget = attempt < kAttempts && expected <= budget
                   ? std::max(kNoRoom, expected - (need - limit) - attempt * (limit / 1000))
                   : kNoRoom;
    }
  }

  /// Moves the entry points of the module to `longest`, if they fit its arenas or these may grow.
  void graft(OwningOpRef<ModuleOp> module, int64_t rowLength, bool mayGrow) {
    int64_t arena = recorded(longest, sched::kMemoryAttr, "device");
    int64_t need = fit(*module, recorded(longest, zero::kPlanAttr, "bytes"), arena);
    if (int64_t limit = mayGrow ? options.memoryLimit : arena; need > limit)
      fail("they need {} more memory than the plan has", formatBytes(need - limit));
    if (!mayGrow && arenaBeside(*module, longest, zero::Place::Host) >
                        recorded(longest, sched::kMemoryAttr, "host"))
      fail("they need more host memory than the plan has");
    module.get()->setAttr(kRowLengthAttr, Builder(longest).getI64IntegerAttr(rowLength));
    longest.push_back(module.release());
    run(longest, [](PassManager &passes) { passes.addPass(createSchedGraft()); });
  }

  void finish(ModuleOp module) {
    run(module, [&](PassManager &passes) {
      passes.addPass(createSchedVerify({options.memoryLimit, hostLimit(module, options)}));
      passes.addPass(createSchedSimulate());
    });
    for (const std::string &warning : warnings)
      warn("{}", warning);
  }

private:
  DictionaryAttr followed() const {
    return longest->getAttrOfType<DictionaryAttr>(zero::kPlanAttr);
  }

  void run(ModuleOp module, function_ref<void(PassManager &)> addPasses) {
    PassManager passes(module.getContext());
    addPasses(passes);
    // Verifying takes half the time. `finish` checks what shorter rows have added.
    passes.enableVerifier(!longest);
    if (printIr)
      passes.enableIRPrinting([](Pass *, Operation *) { return false; });
    if (failed(passes.run(module)))
      fail("{}", llvm::join(errors, "\n"));
  }

  void note(Diagnostic &diagnostic) {
    Location location = diagnostic.getLocation();
    std::string text = placeOf(location) + diagnostic.str();
    for (Diagnostic &note : diagnostic.getNotes())
      text +=
          "\n  " + (note.getLocation() == location ? "" : placeOf(note.getLocation())) + note.str();
    (diagnostic.getSeverity() == DiagnosticSeverity::Error ? errors : warnings).push_back(text);
  }

  const Options &options;
  bool printIr;
  ModuleOp longest;
  std::vector<std::string> errors, warnings, modelWarnings;
  ScopedDiagnosticHandler handler;
};

void addShorterRows(ModuleOp longest, const Options &options, bool printIr,
                    const ShorterRows &shorter, ModelOfLength build) {
  for (int64_t length : shorter.lengths) {
    try {
      OwningOpRef<ModuleOp> module = build(length);
      Compilation compilation(*module, options, printIr, longest);
      compilation.graft(std::move(module), length, /*mayGrow=*/shorter.named);
    } catch (const Error &error) {
      if (shorter.named)
        fail("rows of {} tokens cannot be planned: {}; take them out of '--row_lengths'", length,
             error.what());
      warn("rows of {} tokens are left out of the plan: {}; to have them, name them in "
           "'--row_lengths'",
           length, error.what());
    }
  }
}

} // namespace

plan::PlanT zerocc::buildPlan(ModuleOp module, const Options &options, bool printIr,
                              const ShorterRows &shorter, ModelOfLength build) {
  Compilation compilation(module, options, printIr);
  int64_t limit = options.memoryLimit, need = compilation.fit(module, limit, limit);
  if (need <= limit)
    addShorterRows(module, options, printIr, shorter, build);

  try {
    compilation.finish(module);
  } catch (const Error &error) {
    if (need > limit)
      throw DoesNotFit(error.what(), need);
    throw;
  }
  return emitPlan(module, options);
}

bool zerocc::fitsInMemory(ModuleOp module, const Options &options) {
  Compilation compilation(module, options, /*printIr=*/false);
  // The smallest plan would offload all that it may, and so overstate what the host must hold.
  const Extensions &extensions = options.extensions;
  bool offloadsAsNeeded =
      extensions.optimizer == Offload::Auto || extensions.parameters == Offload::Auto;
  constexpr double kRoomForPlacement = 0.97;
  int64_t budget = offloadsAsNeeded ? kRoomForPlacement * options.memoryLimit : kNoRoom;
  return compilation.decide(module, budget) <= options.memoryLimit &&
         compilation.apply(module) <= options.memoryLimit &&
         recorded(module, sched::kMemoryAttr, "host") <= hostLimit(module, options);
}
