// The training loop, with its evaluations, checkpoints and final export.

#include "runtime/train/Trainer.h"

#include "runtime/base/Format.h"
#include "runtime/data/Checks.h"
#include "runtime/exec/StepTally.h"
#include "runtime/launch/Vitals.h"
#include "runtime/profile/Comparison.h"
#include "runtime/profile/Trace.h"
#include "runtime/train/Checkpointer.h"
#include "runtime/train/Feeder.h"
#include "runtime/train/Monitor.h"
#include "runtime/train/Results.h"
#include "runtime/train/Resume.h"
#include "runtime/train/RunSummary.h"

#include <fmt/core.h>

#include <sys/resource.h>

namespace zerocc::runtime {
namespace {

namespace fs = std::filesystem;

class Trainer {
public:
  Trainer(const Job &job, Device &device, Communicator &communicator, HostChannel &channel)
      : job(job), plan(job.plan), device(device), communicator(communicator), channel(channel),
        rank(communicator.rank()), arena(*plan.memory(), device),
        executor(plan, device, communicator, arena, [this](const plan::Op &op) { saveBucket(op); }),
        feeder(plan, device, arena, rank), checkpointer(job, arena, channel, rank),
        batches(job.batches()), idle(device.createEvent(false)),
        recordIdle(device.prepare(0, RecordArguments{idle})), issued(job.stepsDone()),
        reported(issued), evaluated(lastEvaluatedStep(job)) {
    if (rank == 0 && !job.flags.profile.empty())
      profile.emplace(plan, device);
    initProgram = executor.prepareForOneRun(plan::findEntry(plan, "init"));
    // A profile describes one entry.
    if (job.flags.profile.empty())
      stepPrograms = executor.prepareEachLength("step");
    else
      stepPrograms = {
          executor.prepare(plan::findEntry(plan, "step"), profile ? &*profile : nullptr)};
    if (job.evalData)
      evalPrograms = executor.prepareEachLength("eval");
    exportProgram = executor.prepareForOneRun(plan::findEntry(plan, "export"));
    device.finishPreparing();
  }

  void run() {
    if (rank == 0)
      checkpointer.checkRoom();
    load();
    // The first step's time is then its own, and no output is touched if a rank cannot start.
    channel.barrier();
    startLogs();
    if (!train())
      return saveAndStop();
    std::optional<Footprint> footprint = device.footprint();
    saveFinalModel();
    checkpointer.removeSuperseded();
    writeRunSummary(footprint);
    reportResults(footprint);
    if (profile && issued > job.stepsDone())
      writeProfile(profile->timeline());
  }

private:
  void runToEnd(const Program &program) {
    program.issue();
    recordIdle();
    device.await(idle);
  }

  void load() {
    if (job.flags.scramble)
      arena.poison();
    if (const auto *constants = plan.constants(); constants && plan.constants_span())
      arena.write(*plan.constants_span(), 0,
                  std::as_bytes(std::span(constants->data(), constants->size())));
    if (plan::byteCount(plan.hyperparameters()) > 0)
      arena.write(*plan.hyperparameters(), 0,
                  std::as_bytes(std::span(&job.training.hyperparameters, 1)));
    checkpointer.load([&] { runToEnd(initProgram); });
  }

  void startLogs() {
    if (rank != 0)
      return;
    if (fs::path folder = tensorBoardFolder(*plan.training(), job.flags); !folder.empty())
      events.emplace(folder, issued + 1);
    checkpointer.claimFolder();
    // A module is often exported as it was initialised.
    bool pretrained = !job.flags.trainFromScratch && plan::text(plan.model()->archive()).empty();
    Monitor::Options options{.outputFolder = job.output.path(),
                             .steps = job.steps,
                             .loggingSteps = job.interval(job.flags.loggingSteps),
                             .lossScaling = job.training.hyperparameters.lossScaling,
                             .pretrainedVocabulary = pretrained ? plan.model()->vocabulary() : 0};
    if (job.checkpoint) {
      options.stepsDone = issued;
      options.updatesDone = job.checkpoint->manifest.state.updates;
      options.nonFiniteSteps = job.checkpoint->manifest.nonFiniteSteps;
      fmt::print("resuming after step {}/{} from {}\n", issued, job.steps,
                 job.checkpoint->folder.string());
      std::fflush(stdout);
    }
    monitor.emplace(std::move(options), events ? &*events : nullptr);
  }

  /// Returns false if a signal stopped it.
  bool train() {
    // A signal may have cut short the evaluation before the checkpoint.
    if (isEvaluationDue() && !evaluate())
      return false;
    while (issued < job.steps) {
      if (mustStop())
        return false;
      issueStep();
      bool evaluates = isEvaluationDue(), saves = checkpointer.isDue(issued);
      // The next step would record over a profile's events.
      takeResults(/*drain=*/evaluates || saves || issued == job.steps || profile);
      if (evaluates && !evaluate())
        return false;
      if (saves)
        saveCheckpoint();
    }
    return true;
  }

  void issueStep() {
    batches.select(issued++);
    const Program &program = shortestFor(stepPrograms, batches.longestRow());
    plan::Traffic before = communicator.traffic();
    // A profile is of the step that was predicted. All ranks must capture the same graphs.
    feeder.issue(program, batches, /*maySkip=*/job.flags.profile.empty());
    tally.add(program.rowLength(), before, communicator.traffic());
  }

  void takeResults(bool drain) {
    while (std::optional<Feeder::Result> result = feeder.take(drain)) {
      requireChecksPassed(plan, result->decision, batches, reported);
      ++reported;
      if (monitor)
        monitor->recordStep(reported, result->decision, result->seconds);
      // The first step maps the arena's pages, and a GPU then captures its events in graphs that
      // have yet to run. So it is read only if there is no other.
      if (profile && (reported > job.stepsDone() + 1 || reported == job.steps))
        profile->addStep(result->seconds);
    }
  }

  bool isEvaluationDue() const {
    int64_t interval = job.interval(job.flags.evalSteps);
    return job.evalData && evaluated < issued &&
           (issued == job.steps || (interval > 0 && issued % interval == 0));
  }

  /// Returns false if a signal stopped it.
  bool evaluate() {
    Batches rows = job.evalBatches();
    int64_t taken = 0;
    double lossSum = 0, tokens = 0, seconds = 0;
    auto addResults = [&](bool drain) {
      while (std::optional<Feeder::Result> result = feeder.take(drain)) {
        requireChecksPassed(plan, result->decision, rows, taken++);
        lossSum += result->decision.loss * result->decision.count;
        tokens += result->decision.count;
        seconds += result->seconds;
      }
    };
    int64_t batch = 0;
    for (; batch < rows.stepsPerEpoch() && !mustStop(); ++batch) {
      rows.select(batch);
      feeder.issue(shortestFor(evalPrograms, rows.longestRow()), rows);
      addResults(/*drain=*/false);
    }
    addResults(/*drain=*/true);
    if (batch < rows.stepsPerEpoch())
      return false;
    evaluated = issued;
    if (monitor)
      monitor->recordEvaluation(issued, lossSum / tokens, tokens, seconds);
    return true;
  }

  void saveCheckpoint() {
    auto start = std::chrono::steady_clock::now();
    int64_t nonFiniteSteps = monitor ? monitor->nonFiniteRun() : 0;
    if (job.flags.checkpoints.onlyModel)
      checkpointer.saveModel(issued, nonFiniteSteps,
                             [&](const fs::path &folder) { exportModel(folder); });
    else
      checkpointer.saveState(issued, evaluated, nonFiniteSteps);
    std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    if (rank == 0)
      fmt::print("saved {} in {:.3f} s\n", checkpointer.newest().string(), taken.count());
    std::fflush(stdout);
  }

  void saveAndStop() {
    takeResults(/*drain=*/true);
    if (!checkpointer.hasSaved(issued))
      saveCheckpoint();
    if (rank != 0 || issued == 0)
      return;
    std::string notice =
        fmt::format("stopped by {} after step {} of {}, which is saved in {}{}\n", stopSignalName(),
                    issued, job.steps, checkpointer.newest().string(),
                    job.flags.checkpoints.onlyModel ? "" : "; go on with --resume_from_checkpoint");
    std::fputs(notice.c_str(), stderr); // fmt::print would throw if the reader has gone
  }

  /// Of a bucket that every rank could save, rank 0's copy is enough.
  void saveBucket(const plan::Op &op) try {
    if (exportProblem.empty() && (op.rank() >= 0 || rank == 0))
      writer->save(*op.command_as_Save(), arena);
  } catch (const std::runtime_error &error) {
    exportProblem = error.what();
  }

  /// Only rank 0 fails, and only once nobody writes, so that it can clear the folder.
  void exportModel(const fs::path &folder) {
    writer.emplace(job.writer.into(folder));
    if (rank == 0)
      writer->begin();
    channel.barrier();
    runToEnd(exportProgram);

    std::vector<std::string> problems = channel.allGather(exportProblem);
    if (rank != 0)
      return;
    for (const std::string &problem : problems)
      if (!problem.empty())
        throw Error(problem);
    writer->commit();
  }

  void saveFinalModel() {
    if (rank != 0)
      return exportModel(job.output.draft());
    job.output.startDraft();
    try {
      exportModel(job.output.draft());
    } catch (...) {
      job.output.discardDraft();
      throw;
    }
    job.output.replaceModel();
  }

  uint64_t mostOfAnyRank(uint64_t own) {
    uint64_t most = 0;
    for (const std::string &theirs : channel.allGather(std::to_string(own)))
      most = std::max<uint64_t>(most, std::stoull(theirs));
    return most;
  }

  void writeRunSummary(std::optional<Footprint> footprint) {
    json::object counts;
    auto add = [&](const char *name, uint64_t own) { counts[name] = mostOfAnyRank(own); };
    add("collectives_per_step", tally.traffic().collectives);
    add("sent_bytes_per_step", tally.traffic().sentBytes);
    counts["steps_by_row_length"] = parseJson(tally.formatJson(), kSummaryName);
    add("skipped_steps", monitor ? monitor->skippedSteps() : 0);
    if (footprint) {
      add("device_bytes_used", footprint->usedBytes);
      add("reserve_bytes", footprint->reserveBytes);
    }
    if (rank != 0)
      return;

    // A run that resumed at its end has counted nothing.
    RunSummary summary(job.output.path());
    if (issued > job.stepsDone() || summary.isEmpty())
      summary.setCounts(std::move(counts));
    summary.recordModel(issued);
    summary.write();
  }

  void reportResults(std::optional<Footprint> footprint) {
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    uint64_t peak = mostOfAnyRank(footprint ? footprint->usedBytes : usage.ru_maxrss * 1024);
    if (rank != 0)
      return;

    const RunFlags &flags = job.flags;
    RunTotals totals = writeResults(job.output.path(),
                                    {.steps = job.steps,
                                     .rowsPerStep = batches.globalRows(),
                                     .microBatch = plan.training()->micro_batch(),
                                     .loggingSteps = job.interval(flags.loggingSteps),
                                     .evalSteps = job.interval(flags.evalSteps),
                                     .saveSteps = job.interval(flags.checkpoints.steps.value_or(0)),
                                     .epochsAfter = job.epochsAfter(),
                                     .overwrites = flags.checkpoints.overwrite});

    std::string summary = fmt::format(
        "trained {} steps in {}, at {:.0f} tokens/s, in at most {} a {}; the {} is in {}\n",
        totals.steps, formatClock(totals.seconds),
        totals.seconds > 0 ? totals.tokens / totals.seconds : 0, formatBytes(peak),
        footprint ? "GPU" : "rank",
        plan::text(plan.model()->adapter_config()).empty() ? "model" : "adapter",
        job.output.path().string());
    std::fputs(summary.c_str(), stdout); // fmt::print would throw if the reader has gone
    std::fflush(stdout);
  }

  void writeProfile(const report::Timeline &measured) const {
    writeFile(job.flags.profile, report::formatTrace(plan, {&measured, 1}));
    fmt::print("{}", report::formatComparison(plan, measured));
    std::fflush(stdout);
  }

  const Job &job;
  const plan::Plan &plan;
  Device &device;
  Communicator &communicator;
  HostChannel &channel;
  int rank;

  Arena arena;
  Executor executor;
  Feeder feeder;
  Checkpointer checkpointer;
  Batches batches;
  Event idle;
  Task recordIdle;
  std::optional<Profile> profile;
  Program initProgram, exportProgram;
  std::vector<Program> stepPrograms, evalPrograms;
  std::optional<ModelWriter> writer;
  /// Why this rank could not write its part of the model.
  std::string exportProblem;

  /// The last step that was issued, whose result was read, and that was evaluated.
  int64_t issued, reported, evaluated;
  StepTally tally;
  std::optional<EventWriter> events;
  std::optional<Monitor> monitor;
};

} // namespace

void trainRank(const Job &job, Device &device, Communicator &communicator, HostChannel &channel) {
  Trainer(job, device, communicator, channel).run();
}

} // namespace zerocc::runtime
