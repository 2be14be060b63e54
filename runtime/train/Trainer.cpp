// The training loop, with its evaluations, checkpoints and final export.

#include "runtime/train/Trainer.h"

#include "runtime/data/Checks.h"
#include "runtime/exec/StepTally.h"
#include "runtime/launch/Vitals.h"
#include "runtime/profile/Comparison.h"
#include "runtime/profile/Trace.h"
#include "runtime/train/Checkpointer.h"
#include "runtime/train/Closing.h"
#include "runtime/train/Export.h"
#include "runtime/train/Feeder.h"
#include "runtime/train/Monitor.h"
#include "runtime/train/Results.h"
#include "runtime/train/Resume.h"
#include "runtime/train/TensorBoard.h"
#include "runtime/train/Wandb.h"
#include "runtime/weights/LoadShards.h"

#include <fmt/core.h>

namespace zerocc::runtime {
namespace {

namespace fs = std::filesystem;

/// How long the dashboards may take to catch up. A scheduler gives a stopped job little time.
constexpr double kSecondsAtEnd = 120, kSecondsAtStop = 5;

class Trainer {
public:
  Trainer(const Job &job, Device &device, Communicator &communicator, HostChannel &channel)
      : job(job), plan(job.plan), device(device), communicator(communicator), channel(channel),
        rank(communicator.rank()), arena(*plan.memory(), device),
        executor(plan, device, communicator, arena, [this](const plan::Op &op) { saveBucket(op); }),
        feeder(plan, device, arena, rank), preferences(job, feeder, evalPrograms, rank), best(job),
        checkpointer(job, best, preferences, arena, channel, rank), batches(job.batches()),
        idle(device.createEvent(false)), recordIdle(device.prepare(0, RecordArguments{idle})),
        issued(job.stepsDone()), reported(issued), evaluated(lastEvaluatedStep(job)) {
    if (rank == 0 && !job.flags.profile.empty())
      profile.emplace(plan, device);
    initProgram = executor.prepareForOneRun(plan::findEntry(plan, "init"));
    // A profile describes one entry.
    if (job.flags.profile.empty())
      stepPrograms = executor.prepareEachLength("step");
    else
      stepPrograms = {
          executor.prepare(plan::findEntry(plan, "step"), profile ? &*profile : nullptr)};
    if (job.evalData || plan.training()->has_reference())
      evalPrograms = executor.prepareEachLength("eval");
    exportProgram = executor.prepareForOneRun(plan::findEntry(plan, "export"));
    device.finishPreparing();
  }

  void run() {
    if (!job.flags.trains)
      return evaluateAlone();

    if (rank == 0)
      checkpointer.checkRoom();
    if (!load())
      return;
    best.resume(channel, rank);
    // The first step's time is then its own, and no output is touched if a rank cannot start.
    channel.barrier();
    startLogs();
    auto start = std::chrono::steady_clock::now();
    if (!train())
      return saveAndStop();
    std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;

    Closing closing{job,
                    channel,
                    rank,
                    issued,
                    monitor ? monitor->skippedSteps() : 0,
                    tally,
                    best,
                    device.footprint(),
                    taken.count()};
    saveFinalModel();
    checkpointer.removeSuperseded();
    if (monitor)
      monitor->finish(kSecondsAtEnd);
    closing.report();
    if (profile && issued > job.stepsDone())
      writeProfile(profile->timeline());
  }

private:
  void runToEnd(const Program &program) {
    program.issue();
    recordIdle();
    device.await(idle);
  }

  /// Returns false if a signal stopped it.
  bool load() {
    if (job.flags.scramble)
      arena.poison();
    if (const auto *constants = plan.constants(); constants && plan.constants_span())
      arena.write(*plan.constants_span(), 0,
                  std::as_bytes(std::span(constants->data(), constants->size())));
    if (plan::byteCount(plan.hyperparameters()) > 0)
      arena.write(*plan.hyperparameters(), 0,
                  std::as_bytes(std::span(&job.training.hyperparameters, 1)));
    checkpointer.checkSameCheckpoint();

    // The reference takes the model's place for a while, unless it is the model.
    if (preferences.lacksReferences() && (job.reference || job.checkpoint)) {
      loadShards(plan, job.referenceWeights(), arena, rank, /*frozenOnly=*/false);
      runToEnd(initProgram);
      if (!preferences.computeReferences())
        return false;
    }

    checkpointer.load([&] { runToEnd(initProgram); });
    return !preferences.lacksReferences() || preferences.computeReferences();
  }

  void startLogs() {
    if (rank != 0)
      return;
    Monitor::Dashboards dashboards;
    if (const fs::path &folder = job.reports.tensorBoardFolder; !folder.empty())
      dashboards.push_back(std::make_unique<EventWriter>(folder, issued + 1));
    checkpointer.claimFolder();
    if (job.reports.wandb)
      dashboards.push_back(std::make_unique<Wandb>(job));

    // A module is often exported as it was initialised.
    bool pretrained = !job.flags.trainFromScratch && plan::text(plan.model()->archive()).empty() &&
                      !plan::learnsPreferences(plan.training()->objective());
    Monitor::Options options{.outputFolder = job.output.path(),
                             .steps = job.steps,
                             .loggingSteps = job.interval(job.flags.loggingSteps),
                             .lossScaling = job.training.hyperparameters.lossScaling,
                             .pretrainedVocabulary = pretrained ? plan.model()->vocabulary() : 0,
                             .showsBar = !job.flags.reports.hidesBar};
    if (job.checkpoint) {
      options.stepsDone = issued;
      options.updatesDone = job.checkpoint->manifest.state.updates;
      options.nonFiniteSteps = job.checkpoint->manifest.nonFiniteSteps;
      fmt::print("resuming after step {}/{} from {}\n", issued, job.steps,
                 job.checkpoint->folder.string());
      std::fflush(stdout);
    }
    monitor.emplace(std::move(options), std::move(dashboards));
  }

  /// Returns false if a signal stopped it.
  bool train() {
    // A signal may have cut short the evaluation before the checkpoint.
    if (isEvaluationDue() && !evaluate())
      return false;
    if (best.isAt(issued) && best.checkpoint.empty())
      checkpointer.keepResumedAsBest();

    while (issued < job.steps && !best.isOutOfPatience()) {
      if (mustStop())
        return false;
      issueStep();
      bool evaluates = isEvaluationDue();
      // The next step would record over a profile's events.
      takeResults(/*drain=*/evaluates || checkpointer.isDue(issued) || issued == job.steps ||
                  profile || preferences.looksAhead());
      if (evaluates && !evaluate())
        return false;
      if (checkpointer.isDue(issued))
        saveCheckpoint();
    }

    if (monitor && issued < job.steps) {
      fmt::print("stopping early after step {}: the eval loss was lowest after step {}\n", issued,
                 best.evaluation->step);
      monitor->checkOutcome(issued);
    }
    return true;
  }

  void issueStep() {
    secondsAhead = preferences.select(batches, issued++, Preferences::Use::Training);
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
        monitor->recordStep(reported, result->decision, secondsAhead + result->seconds,
                            result->rewards);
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
    std::optional<Evaluation> result = measureLoss();
    if (!result)
      return false;

    evaluated = issued;
    best.record(issued, result->loss);
    if (monitor)
      monitor->recordEvaluation(issued, *result);
    return true;
  }

  /// Leaves the rest of the output folder as it is.
  void evaluateAlone() {
    if (!load())
      return;
    channel.barrier();
    std::optional<Evaluation> result = measureLoss();
    if (!result || rank != 0)
      return;

    writeEvaluationResults(job.output.path(), *result, job.flags.checkpoints.overwrite);
    fmt::print("{}; the results are in {}\n", result->wording(), job.output.path().string());
  }

  /// None if a signal stopped it.
  std::optional<Evaluation> measureLoss() {
    Batches rows = job.evalBatches();
    int64_t taken = 0;
    double lossSum = 0, count = 0, seconds = 0;
    Rewards rewards;
    auto addResults = [&](bool drain) {
      while (std::optional<Feeder::Result> result = feeder.take(drain)) {
        requireChecksPassed(plan, result->decision, rows, taken++);
        lossSum += result->decision.loss * result->decision.count;
        count += result->decision.count;
        rewards += result->rewards;
        seconds += result->seconds;
      }
    };
    int64_t batch = 0;
    for (; batch < rows.stepsPerEpoch() && !mustStop(); ++batch) {
      seconds += preferences.select(rows, batch, Preferences::Use::Evaluation);
      feeder.issue(shortestFor(evalPrograms, rows.longestRow()), rows);
      addResults(/*drain=*/preferences.looksAhead());
    }
    addResults(/*drain=*/true);
    if (batch < rows.stepsPerEpoch())
      return std::nullopt;
    return Evaluation{lossSum / count, rewards.tokensOr(count), seconds, rewards};
  }

  void saveCheckpoint() {
    if (monitor)
      monitor->hideBar();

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
    if (monitor)
      monitor->finish(kSecondsAtStop);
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
    bool isEarlier = job.flags.checkpoints.endsWithBest && best.evaluation && !best.isAt(issued);
    if (rank != 0) {
      if (!isEarlier)
        exportModel(job.output.draft());
      return;
    }

    job.output.startDraft();
    try {
      if (isEarlier)
        draftModelOf(best.checkpoint, job);
      else
        exportModel(job.output.draft());
    } catch (...) {
      job.output.discardDraft();
      throw;
    }
    job.output.replaceModel();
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
  std::vector<Program> stepPrograms, evalPrograms;
  Preferences preferences;
  BestModel best;
  Checkpointer checkpointer;
  Batches batches;
  Event idle;
  Task recordIdle;
  std::optional<Profile> profile;
  Program initProgram, exportProgram;
  std::optional<ModelWriter> writer;
  /// Why this rank could not write its part of the model.
  std::string exportProblem;

  /// The last step that was issued, whose result was read, and that was evaluated.
  int64_t issued, reported, evaluated;
  /// What the device spent on the last step before it was issued.
  double secondsAhead = 0;
  StepTally tally;
  std::optional<Monitor> monitor;
};

} // namespace

void trainRank(const Job &job, Device &device, Communicator &communicator, HostChannel &channel) {
  Trainer(job, device, communicator, channel).run();
}

} // namespace zerocc::runtime
