// Carries out `zerocc compile`, `zerocc train`, `zerocc fit` and `zerocc preview`.

#include "compiler/ExpertRanks.h"
#include "compiler/LongestRow.h"
#include "compiler/import/Freeze.h"
#include "compiler/import/Lora.h"
#include "compiler/import/Model.h"
#include "compiler/import/Objectives.h"
#include "compiler/link/Link.h"
#include "dialects/graph/Graph.h"
#include "passes/graph/AdapterNames.h"
#include "runtime/base/SwapFile.h"
#include "runtime/data/Hub.h"
#include "runtime/flags/Hyperparameters.h"
#include "runtime/formats/Archive.h"
#include "runtime/train/RunInputs.h"
#include "tools/driver/Cache.h"
#include "tools/driver/Commands.h"
#include "tools/driver/Hosts.h"
#include "tools/driver/NvidiaPackages.h"
#include "tools/driver/Preview.h"
#include "tools/driver/Remedies.h"
#include "tools/driver/TokensToTrain.h"
#include "tools/driver/Vocabulary.h"

#include "llvm/Support/FileUtilities.h"
#include "llvm/Support/Program.h"

#include <cstring>
#include <unistd.h>

namespace fs = std::filesystem;

namespace zerocc {
namespace {

/// Checks the config's settings and the run flags as the binary will, without waiting for one.
void checkHyperparameters(const Options &options, const runtime::RunFlags &flags) {
  plan::TrainingT training;
  training.type = options.type;
  training.scheduler = options.scheduler;
  training.objective = options.objective;
  training.pair_loss = options.pairLoss;
  for (const plan::SettingT &setting : options.settings)
    training.settings.push_back(std::make_unique<plan::SettingT>(setting));
  flatbuffers::FlatBufferBuilder buffer;
  buffer.Finish(plan::Training::Pack(buffer, &training));

  const auto &packed = *flatbuffers::GetRoot<plan::Training>(buffer.GetBufferPointer());
  runtime::resolveTraining(packed, flags, std::nullopt);
  runtime::checkPreferenceFlags(packed, flags.preferences);
}

std::string printed(mlir::ModuleOp module) {
  std::string text;
  llvm::raw_string_ostream(text) << module;
  return text;
}

std::string packed(const plan::ModelT &description) {
  flatbuffers::FlatBufferBuilder buffer;
  buffer.Finish(plan::Model::Pack(buffer, &description));
  return {reinterpret_cast<const char *>(buffer.GetBufferPointer()), buffer.GetSize()};
}

/// What compiling reads, and the weights that the binary will.
Inputs inputsNamedIn(const CommandLine &line) {
  Inputs inputs;
  inputs.addModel(line.model);
  inputs.addModel(line.compile.lora.adapter.value_or(""));
  inputs.add(line.compile.deepspeed.value_or(""));
  inputs.add(line.compile.hardware.value_or(""));
  inputs.add(line.jobFile);
  return inputs;
}

/// A command line with all its inputs read and checked.
class Job {
public:
  Job(const CommandLine &line, Machine detected) : line(line), machine(std::move(detected)) {
    CompileFlags flags = line.compile;
    if (line.command == CommandLine::Command::Fit)
      flags.rowLength.reset();
    if (flags.deepspeed)
      config = DeepSpeedConfig::load(*flags.deepspeed);
    loadDialects(context);
    openWithVocabulary();
    if (model.exported && !model.limits.length && std::exchange(flags.rowLength, {}))
      warn("'--cutoff_len' has no effect, since {} takes no 'input_ids'", line.model);
    options = resolveOptions(flags, config, model.limits, machine);
    options.exported = model.exported != nullptr;
    options.hasReference = needsReference(options.objective, options.pairLoss);
    checkHyperparameters(options, line.run);
    module = build(options.microBatch, options.rowLength);
    if (flags.balanceCoefficient > 0 && !hasExperts(*module))
      warn("'--moe_aux_loss_coef' has no effect, since {} has no layer of experts", line.model);
    if (line.command != CommandLine::Command::Fit)
      warnOfNewPositions(options.rowLength);
    shorter = chooseShorterRows(flags.rowLengths, options, model.isConfig);
    if (line.planOnly && !shorter.named)
      shorter = {};

    if (model.exported) {
      description = *model.exported;
    } else {
      description.config = model.isConfig ? model.text : "";
      description.vocabulary = *graph::kVocabularyAttr.get(*module);
    }
    description.path = model.folder;
    description.embedding_noise = flags.embeddingNoise;
    description.balance_coefficient = flags.balanceCoefficient;
    description.resized = vocabulary.parameters;
    for (const plan::AddedTokenT &token : vocabulary.added)
      description.added_tokens.push_back(std::make_unique<plan::AddedTokenT>(token));
    adapt(flags.lora);

    if (model.quantized)
      options.fourBit = formatOf(*model.quantized, flags.quantization, *module, weightsFolder());
    checkLowPrecision(options, flags.quantization, model.quantized ? &*model.quantized : nullptr,
                      /*trainsWeights=*/!options.lora && !isOnlyEvaluated());
  }

  /// Only a job that knows its data can do this.
  void trainUntrainedTokens() {
    const std::string &given = line.run.modelPath;
    bool isInArchive = given.empty() ? !description.archive.empty() : runtime::isArchive(given);
    if (!options.lora || isInArchive || !line.run.trains ||
        options.objective == plan::Objective::Rm ||
        llvm::is_contained(options.lora->saved, "lm_head.weight"))
      return;

    LoraFlags flags = line.compile.lora;
    addUntrainedTokens(flags, line.run, *module, given.empty() ? model.folder : given,
                       {options.rowLength, description.vocabulary}, vocabulary.added);
    adapt(flags);
  }

  /// All that the binary depends on: the flags, the files that they name, what was taken from this
  /// machine, and the tools.
  std::vector<std::string> identity() const {
    std::vector<std::string> parts = line.shapingWords;
    parts.insert(parts.end(),
                 {config.text(), model.exported ? printed(*module) : model.text,
                  packed(description), processorIdentity(line.compile.cpu),
                  fmt::format("{} {} {} {} {} {} {}", EnumNameTarget(options.target),
                              options.architecture, options.worldSize, options.ranksPerNode,
                              options.memoryLimit, options.hostMemoryLimit, options.hardware)});
    parts.emplace_back(plan::stageName(options.objective));
    if (isOnlyEvaluated())
      parts.emplace_back("only evaluated");
    if (options.fourBit)
      llvm::append_range(parts, options.fourBit->spared);
    for (const RateField &field : kRateFields)
      parts.push_back(fmt::format("{}", options.rates.*field.member));
    for (const fs::path &tool : linkInputs(options.target, linkOptions()))
      parts.push_back(fmt::format("{} {} {}", tool.string(), fs::file_size(tool),
                                  fs::last_write_time(tool).time_since_epoch().count()));
    return parts;
  }

  /// With the folders that a hub name or an archive has led to.
  Inputs inputs() const {
    Inputs all = inputsNamedIn(line);
    all.addModel(model.folder);
    return all;
  }

  bool hasWeights() const { return !model.folder.empty() || !description.archive.empty(); }
  bool hasReference() const { return options.hasReference; }
  const std::string &diskPath() const { return options.extensions.diskPath; }

  void write(const fs::path &output) {
    plan::PlanT plan = planOrRefuse();
    addOrigins(plan);
    if (line.planOnly)
      writePlan(plan, output);
    else
      writeExecutable(*module, plan, linkOptions(), output);
  }

  /// Refuses a job that fits at no length.
  int64_t longestRow() {
    if (!model.isConfig)
      fail("{}: an exported model or one in MLIR has one row length; see whether it fits with "
           "zerocc "
           "compile --plan_only",
           line.model);

    constexpr int64_t kShortest = 2;
    int64_t length =
        longestRowWithin(kShortest, kMostTokensInMicroBatch / options.rowsInMicroBatch());
    if (length == 0) {
      length = options.rowLength = kShortest;
      module = build(options.microBatch, length);
      shorter = {};
      planOrRefuse();
    }
    warnOfNewPositions(length);
    return length;
  }

  /// As much of a plan as reading the data takes.
  plan::PlanT planOfData() const {
    plan::PlanT plan;
    plan.training = std::make_unique<plan::TrainingT>();
    plan.training->row_length = options.rowLength;
    plan.training->neat_packing = options.neatPacking;
    addOrigins(plan);
    return plan;
  }

private:
  const std::string &weightsFolder() const {
    return fs::is_directory(line.run.modelPath) ? line.run.modelPath : model.folder;
  }

  void warnOfNewPositions(int64_t length) const {
    if (model.isConfig && length > model.limits.positions)
      warn("{}, and '--cutoff_len' is {}; the later positions are new to the model",
           model.positionsStatement, length);
  }

  int64_t longestRowWithin(int64_t shortest, int64_t longest) const {
    if (model.limits.learntPositions)
      longest = std::min(longest, model.limits.positions);
    if (!model.isConfig || longest < shortest)
      return 0;
    return findLongestRow([&](int64_t length) { return build(options.microBatch, length); },
                          options, shortest, longest);
  }

  void openWithVocabulary() {
    const CompileFlags &flags = line.compile;
    BuildOptions build{.segments = flags.options.neatPacking,
                       .embeddingNoise = flags.embeddingNoise,
                       .balanceCoefficient = flags.balanceCoefficient,
                       .objective = flags.options.objective,
                       .pairLoss = flags.options.pairLoss};
    fs::path path = runtime::fetchModel(line.model, /*withWeights=*/false);
    model = openModel(path, context, build);

    // The tokenizer goes with the weights.
    vocabulary = resolveVocabulary(flags, model, weightsFolder());
    build.vocabulary = vocabulary.size;
    if (vocabulary.size > 0)
      model = openModel(path, context, build);
  }

  /// Such a job needs no memory for gradients and moments. Quantising frozen weights would change
  /// its loss, though.
  bool isOnlyEvaluated() const {
    const LoraFlags &lora = line.compile.lora;
    return !line.run.trains && model.isConfig && !lora.adapter && lora.finetuningType != "lora" &&
           !options.extensions.quantizedFrozen;
  }

  LinkOptions linkOptions() const {
    LinkOptions link{.cpu = line.compile.cpu, .gpuArchitecture = options.architecture};
    if (options.target == plan::Target::Cuda)
      link.nvidiaPackages = findNvidiaPackages();
    return link;
  }

  /// Where a run finds the model and the Python tools.
  void addOrigins(plan::PlanT &plan) const {
    plan.model = std::make_unique<plan::ModelT>(description);
    plan.tools_path = fs::read_symlink("/proc/self/exe").parent_path();
  }

  mlir::OwningOpRef<mlir::ModuleOp> build(int64_t microBatch, int64_t rowLength) const {
    mlir::OwningOpRef<mlir::ModuleOp> built = model.build(microBatch, rowLength);
    if (isOnlyEvaluated()) {
      freezeAllButLastVector(*built);
      return built;
    }
    if (line.compile.lora.finetuningType != "freeze")
      return built;

    freezeAllBut(line.compile.freeze, *built);
    for (const std::string &name : vocabulary.parameters)
      if (auto grown = built->lookupSymbol<graph::ParameterOp>(name); grown && grown.getFrozen())
        fail("'{}' gets rows for new tokens, and freezing would leave them random; name its module "
             "in '--freeze_extra_modules'",
             name);

    auto newHead = built->lookupSymbol<graph::ParameterOp>(model.untrained);
    if (newHead && newHead.getFrozen())
      fail("{}: '{}' is new, and freezing would leave it random; name its module in "
           "'--freeze_extra_modules'",
           line.model, model.untrained);
    return built;
  }

  void adapt(LoraFlags flags) {
    flags.savesTokenMatrices = vocabulary.isResized;
    std::optional<Lora> lora = resolveLora(flags, *module, model.folder);
    if (!lora)
      return;
    if (!model.untrained.empty())
      fail("{}: '{}' is new, and LoRA would leave it random and unsaved; train in full, or first "
           "train and save the new head, and export that model",
           line.model, model.untrained);

    options.lora = lora->options;
    if (plan::learnsPreferences(options.objective))
      options.lora->dropout = 0;
    description.adapter_config = lora->adapterConfig;
    description.adapter_path = lora->adapterPath;
    description.starts.clear();
    for (const plan::StartT &start : lora->starts)
      description.starts.push_back(std::make_unique<plan::StartT>(start));

    description.trained_rows.clear();
    for (const std::string &matrix : lora->options.tokenMatrices) {
      plan::TrainedRowsT &rows = *description.trained_rows.emplace_back(new plan::TrainedRowsT);
      rows.parameter = adapterName(matrix, kTrainedRowsSuffix);
      rows.matrix = matrix;
      rows.rows = lora->options.tokens;
    }
  }

  bool fits(Options changed) {
    if (changed.worldSize != options.worldSize) {
      // More ranks may fill a node further, and then share its host.
      CompileFlags flags = line.compile;
      flags.worldSize = changed.worldSize;
      try {
        resolveHardware(changed, flags, machine);
      } catch (const Error &) {
        return false; // they do not fill whole nodes
      }
    }
    return fitsInMemory(*build(changed.microBatch, changed.rowLength), changed);
  }

  plan::PlanT planOrRefuse() {
    try {
      return buildPlan(*module, options, line.printIr, shorter,
                       [&](int64_t length) { return build(options.microBatch, length); });
    } catch (const DoesNotFit &refusal) {
      constexpr int64_t kShortestUseful = 128;
      std::string remedies;
      for (const std::string &remedy :
           findRemedies(options, refusal.needBytes, model.isConfig,
                        longestRowWithin(kShortestUseful, options.rowLength - 1),
                        [&](const Options &changed) { return fits(changed); }))
        remedies += "\n  " + remedy;
      fail("{}\nEach of these has been planned, and fits (a config key that fixes the same thing "
           "must become \"auto\"):{}",
           refusal.what(), remedies);
    }
  }

  const CommandLine &line;
  DeepSpeedConfig config;
  mlir::MLIRContext context;
  Model model;
  Vocabulary vocabulary;
  Machine machine;
  Options options;
  mlir::OwningOpRef<mlir::ModuleOp> module;
  ShorterRows shorter;
  plan::ModelT description;
};

void checkRunInputs(const runtime::RunFlags &run, const Job &job) {
  if (run.checkpoints.exportFrom.empty())
    runtime::checkDataFlags(run);
  std::string weights = runtime::isHubName(run.modelPath) ? "" : run.modelPath;
  std::string reference = runtime::isHubName(run.preferences.reference) || !job.hasReference()
                              ? ""
                              : run.preferences.reference;
  for (const std::string &path : {run.data, run.evalData, weights, reference})
    if (!path.empty() && !fs::exists(path))
      fail("{}: no such file or folder; check the path", path);
  if (!job.hasWeights() && run.modelPath.empty() && !run.trainFromScratch)
    fail("the model comes with no weights; give '--model_name_or_path' or '--train_from_scratch'");
  // The binary checks its own inputs, and knows nothing of the configs.
  runtime::checkInputsSpared(job.inputs(), run);
  // The binary checks the room, once a plan says how much it takes.
  if (!job.diskPath().empty())
    SwapFile::checkRoom(job.diskPath(), 0);
}

void printPlan(const CommandLine &line) {
  llvm::SmallString<128> path;
  if (std::error_code error = llvm::sys::fs::createTemporaryFile("zerocc", "plan", path))
    fail("cannot make a temporary file: {}; set TMPDIR, or name one with -o", error.message());
  llvm::FileRemover remover(path);
  Job(line, detectMachine(line.compile)).write(path.c_str());

  std::string dump = fs::read_symlink("/proc/self/exe").parent_path() / "zerocc-dump";
  if (llvm::sys::ExecuteAndWait(dump, {dump, path}) != 0)
    fail("{}: did not print the plan; write it to a file with -o", dump);
}

} // namespace

void checkOutput(const CommandLine &line) {
  fs::path output = line.output;
  if (output.empty() || fs::is_directory(output) ||
      !fs::is_directory(fs::absolute(output).parent_path()))
    fail("'-o' is '{}'; name a file in a folder that exists", line.output);
  inputsNamedIn(line).checkOutput("-o", output);
}

void compile(const CommandLine &line) {
  if (line.planOnly && line.output.empty())
    return printPlan(line);

  checkOutput(line);
  Job job(line, detectMachine(line.compile));
  job.inputs().checkOutput("-o", line.output);
  job.write(line.output);
}

void fit(const CommandLine &line) {
  int64_t length = Job(line, detectMachine(line.compile)).longestRow();
  if (line.printsJson)
    fmt::print("{{\"cutoff_len\": {}}}\n", length);
  else
    fmt::print("rows of {} tokens fit: --cutoff_len {}\n", length, length);
}

void preview(const CommandLine &line) {
  runtime::checkDataFlags(line.run);
  printFirstRows(Job(line, detectMachine(line.compile)).planOfData(), line);
}

void train(const CommandLine &line) {
  Hosts hosts(line);
  Job job(line, hosts.machine());
  checkRunInputs(line.run, job);
  job.trainUntrainedTokens();

  bool compiled = false;
  auto make = [&](const fs::path &path) {
    fmt::print(stderr, "compiling {}\n", line.model);
    job.write(path);
    compiled = true;
  };
  // This cache lets go of its lock at once, since the ranks that are waited for need it too.
  hosts.ifLaunched([&] { Cache(Cache::defaultFolder()).get(job.identity(), make); });
  Cache cache(Cache::defaultFolder());
  std::string binary = cache.get(job.identity(), make);
  if (line.printIr && !compiled)
    warn("'--print_ir' has nothing to show, as the binary is cached; use zerocc compile");

  std::vector<std::string> words = line.runWords;
  std::vector<char *> argv{binary.data()};
  for (std::string &word : words)
    argv.push_back(word.data());
  argv.push_back(nullptr);
  execv(binary.c_str(), argv.data());
  fail("{}: cannot run it: {}; remove it, or set ZEROCC_CACHE to a folder that allows programs",
       binary, std::strerror(errno));
}

} // namespace zerocc
