// Decides when a checkpoint is due, and writes and commits its shards and its model.

#include "runtime/train/Checkpointer.h"

#include "runtime/base/Hash.h"
#include "runtime/base/Paths.h"
#include "runtime/checkpoint/State.h"
#include "runtime/launch/Vitals.h"
#include "runtime/train/Export.h"
#include "runtime/train/Resume.h"
#include "runtime/train/Settings.h"
#include "runtime/weights/LoadShards.h"

#include <cstring>
#include <fcntl.h>

namespace zerocc::runtime {
namespace {

namespace fs = std::filesystem;

/// Trainer's default.
constexpr double kUsualSaveSteps = 500;

/// A checkpoint holds these as they stood, so that resuming restores them in any folder.
constexpr const char *kLogs[] = {kMetricsName, kEvaluationsName};

void addFile(ShardWriter &writer, const fs::path &path) {
  if (!fs::exists(path))
    return;
  OffsetFile file(path, O_RDONLY);
  writer.add(fileKey(path.filename().native()), 0, fs::file_size(path),
             [&](uint64_t offset, std::span<std::byte> out) { file.read(offset, out); });
}

void restoreFile(const Checkpoint &checkpoint, const fs::path &path) {
  std::string key = fileKey(path.filename().native());
  if (checkpoint.size(key) == 0)
    return;
  OffsetFile file(path, O_WRONLY | O_CREAT | O_EXCL);
  CheckpointReader(checkpoint).read(key, [&](uint64_t offset, std::span<const std::byte> bytes) {
    file.write(offset, bytes);
  });
}

/// What a rank tells the others of its shard: this mark and a `Manifest::Shard`, or else an error.
constexpr char kWritten = '\0';

Manifest::Shard checkShard(std::string_view report, const fs::path &draft, size_t rank) {
  if (!report.starts_with(kWritten))
    throw Error(std::string(report));
  Manifest::Shard shard;
  std::memcpy(&shard, &report[1], sizeof shard);
  std::error_code missing;
  if (fs::file_size(shardPath(draft, rank), missing) != shard.dataBytes + shard.indexBytes)
    fail("{}: rank 0 does not see what rank {} wrote; give an '--output_dir' that all hosts share",
         shardPath(draft, rank).string(), rank);
  return shard;
}

} // namespace

Checkpointer::Checkpointer(const Job &job, BestModel &best, const Preferences &preferences,
                           Arena &arena, HostChannel &channel, int rank)
    : job(job), best(best), preferences(preferences), flags(job.flags.checkpoints), arena(arena),
      channel(channel), rank(rank), folder(job.output.path()), batches(job.batches()),
      newestStep(job.stepsDone()) {
  if (job.checkpoint)
    newestPath = job.checkpoint->folder;
}

void Checkpointer::checkRoom() const {
  folder.clearLeftovers();
  uint64_t model = job.writer.bytes(), largestFile = job.writer.weightBytes();
  uint64_t checkpoint = flags.onlyModel          ? model
                        : job.writer.isAdapter() ? stateBytes(job.plan) + model
                                                 : stateBytes(job.plan);

  // Under a limit, the checkpoint that was resumed gives its room back before the model is saved.
  if (willSave() && flags.totalLimit > 0 && continuesFolder())
    return job.output.checkRoom(checkpoint, largestFile, "a checkpoint");

  bool copiesBest = flags.savesBest() && job.checkpoint && !continuesFolder();
  int checkpoints = (willSave() ? 1 : 0) + (copiesBest ? 1 : 0);
  constexpr const char *kNeeds[] = {"the model", "the model and one checkpoint",
                                    "the model, one checkpoint and a copy of the best"};
  job.output.checkRoom(model + checkpoints * checkpoint, largestFile, kNeeds[checkpoints]);
}

void Checkpointer::checkSameCheckpoint() {
  std::string own = "no checkpoint";
  if (job.checkpoint)
    own = fmt::format("step {} (hash {:016x})", job.stepsDone(),
                      hashName(formatManifest(job.checkpoint->manifest)));
  if (std::string first = channel.allGather(own).front(); own != first)
    fail("'--resume_from_checkpoint' leads to {} here, and to {} on rank 0; name a folder that all "
         "hosts share",
         own, first);
}

void Checkpointer::load(const std::function<void()> &runInit) {
  loadShards(job.plan, job.weights, arena, rank, /*frozenOnly=*/job.checkpoint.has_value());
  kernels::StepState state = firstState(job);
  if (plan::byteCount(job.plan.state()) > 0)
    arena.write(*job.plan.state(), 0, std::as_bytes(std::span(&state, 1)));
  if (!job.checkpoint)
    return runInit();
  loadState(job.plan, arena, rank, *job.checkpoint);
  runInit();
  loadFeedback(job.plan, arena, rank, *job.checkpoint);
  if (rank == 0)
    for (const char *name : {kMetricsName, kEvaluationsName, kDescriptionName})
      CheckpointReader(*job.checkpoint).verify(fileKey(name));
}

void Checkpointer::claimFolder() {
  // Checkpoints after the one resumed from stay until this run saves one of its own.
  if (continuesFolder()) {
    job.output.resumeFrom(newestStep);
    // Whatever the flags are now, the best checkpoint stays until the run has saved another.
    const Manifest &manifest = job.checkpoint->manifest;
    prune(newestStep, manifest.nonFiniteSteps, manifest.best);
  } else {
    startFolderAnew();
  }
  if (best.evaluation && best.evaluation->isUnscheduled && flags.endsWithBest)
    unscheduledBest = folder.path(best.evaluation->step);

  for (const char *name : kLogs) {
    fs::remove(job.output.path() / name);
    if (job.checkpoint)
      restoreFile(*job.checkpoint, job.output.path() / name);
  }
}

bool Checkpointer::continuesFolder() const {
  return isSameFile(newestPath, folder.path(newestStep));
}

void Checkpointer::startFolderAnew() {
  // The checkpoints of this folder will name the best one, and must find it beside them. It is
  // copied first, since it may be among those that are set aside.
  bool adoptsBest = flags.savesBest() && !best.checkpoint.empty();
  if (adoptsBest)
    draftCopyOfBest();

  setAsideAfter(-1);
  fs::remove(job.output.path() / kSummaryName);

  if (adoptsBest)
    commitCopyOfBest();
}

void Checkpointer::keepResumedAsBest() {
  best.checkpoint = newestPath;
  if (rank == 0 && flags.savesBest() && !continuesFolder()) {
    draftCopyOfBest();
    commitCopyOfBest();
  }
}

void Checkpointer::draftCopyOfBest() const {
  fs::path draft = folder.draft(best.evaluation->step);
  fs::copy(best.checkpoint, draft, fs::copy_options::recursive);
  for (const fs::path &file : entriesOf(draft))
    OffsetFile(file, O_RDONLY).sync();
}

void Checkpointer::commitCopyOfBest() {
  folder.commit(best.evaluation->step);
  best.checkpoint = folder.path(best.evaluation->step);
}

void Checkpointer::prune(int64_t step, int64_t nonFiniteSteps,
                         std::optional<BestEvaluation> spared) const {
  // While steps are not finite, the older checkpoints may be the only ones worth resuming.
  if (nonFiniteSteps == 0)
    folder.prune(step, flags.totalLimit, spared ? spared->step : -1);
}

bool Checkpointer::isOnlyForBest(int64_t step) const {
  return flags.endsWithBest && flags.strategy != "best" && !isScheduled(step);
}

void Checkpointer::noteSaved(int64_t step) {
  if (!best.isAt(step))
    return;
  best.checkpoint = folder.path(step);
  if (unscheduledBest != best.checkpoint && fs::exists(unscheduledBest))
    folder.remove(unscheduledBest);
  unscheduledBest = isOnlyForBest(step) ? best.checkpoint : "";
}

void Checkpointer::setAsideAfter(int64_t step) {
  std::optional<fs::path> aside = folder.setAsideAfter(step);
  if (!aside)
    return;
  warn("{}: the checkpoints that this run does not continue are now in {}{}",
       job.output.path().string(), aside->string(),
       flags.overwrite ? ", and those that zerocc wrote go once it has saved, as "
                         "'--overwrite_output_dir' is on"
                       : "; to continue from one, name it with '--resume_from_checkpoint'");
  if (flags.overwrite)
    superseded.push_back(*aside);
}

void Checkpointer::removeSuperseded() {
  for (const fs::path &aside : std::exchange(superseded, {}))
    folder.removeSetAside(aside);
}

int64_t Checkpointer::interval() const {
  return job.interval(flags.steps.value_or(kUsualSaveSteps));
}

bool Checkpointer::willSave() const {
  if (flags.strategy == "no" || job.stepsDone() == job.steps)
    return false;
  return flags.savesBest() || isScheduled(job.steps) ||
         (interval() > 0 && job.steps / interval() > job.stepsDone() / interval());
}

bool Checkpointer::isDue(int64_t step) const {
  return isScheduled(step) || (flags.savesBest() && best.isAt(step));
}

bool Checkpointer::isScheduled(int64_t step) const {
  if (flags.strategy == "no" || flags.strategy == "best")
    return false;
  // Without a flag that asks for checkpoints, the model is all that a finished run needs.
  if ((step == job.steps || best.isOutOfPatience()) && (flags.steps || !flags.strategy.empty()))
    return true;
  if (flags.strategy == "epoch")
    return batches.position(step).epoch != batches.position(step - 1).epoch;
  return interval() > 0 && step % interval() == 0;
}

std::string Checkpointer::writeShard(int64_t step) const try {
  fs::create_directories(folder.draft(step));
  ShardWriter writer(shardPath(folder.draft(step), rank));
  runtime::saveState(job.plan, arena, rank, writer);
  if (rank == 0) {
    for (const char *name : kLogs)
      addFile(writer, job.output.path() / name);
    writer.add(fileKey(kDescriptionName), job.data.description());
    preferences.save(writer);
  }
  Manifest::Shard shard = writer.finish();
  return kWritten + std::string(reinterpret_cast<const char *>(&shard), sizeof shard);
} catch (const std::exception &error) {
  return error.what();
}

Manifest Checkpointer::describe(int64_t step) {
  if (!tensors)
    tensors = describeTensors(job.plan, job.weights);
  DataPosition position = batches.position(step);
  Manifest manifest{.step = step,
                    .epoch = position.epoch,
                    .row = position.row,
                    .dynamicLossScale = job.training.hyperparameters.lossScaling.dynamic,
                    .feedbackLayout = feedbackLayout(job.plan),
                    .settings = describeSettings(job),
                    .tensors = *tensors};
  if (plan::byteCount(job.plan.state()) > 0)
    arena.read(*job.plan.state(), 0, std::as_writable_bytes(std::span(&manifest.state, 1)));
  return manifest;
}

void Checkpointer::saveState(int64_t step, int64_t evaluatedStep, int64_t nonFiniteSteps) {
  // A rank that cannot write tells rank 0, which removes the draft once nobody writes to it.
  std::vector<std::string> reports = channel.allGather(writeShard(step));
  commit(step, nonFiniteSteps, [&] {
    if (rank != 0)
      return;
    Manifest manifest = describe(step);
    manifest.evaluatedStep = evaluatedStep;
    manifest.evaluatedData = job.evalData ? job.evalData->fingerprint() : 0;
    if (best.isAt(step))
      best.evaluation->isUnscheduled = isOnlyForBest(step);
    manifest.best = best.evaluation;
    manifest.nonFiniteSteps = nonFiniteSteps;
    for (size_t peer = 0; peer < reports.size(); ++peer)
      manifest.shards.push_back(checkShard(reports[peer], folder.draft(step), peer));
    writeFile(folder.draft(step) / kManifestName, formatManifest(manifest));

    // An adapter is small, so PEFT's files go beside the state.
    if (job.writer.isAdapter())
      writeModelOf(Checkpoint(folder.draft(step)), job.plan, job.weights,
                   job.writer.into(folder.draft(step)));
  });
}

void Checkpointer::saveModel(int64_t step, int64_t nonFiniteSteps,
                             const std::function<void(const fs::path &)> &write) {
  commit(step, nonFiniteSteps, [&] {
    if (rank == 0) {
      fs::create_directories(folder.draft(step));
      folder.markAsOwn(step);
    }
    write(folder.draft(step));
  });
}

void Checkpointer::commit(int64_t step, int64_t nonFiniteSteps, const std::function<void()> &fill) {
  if (rank != 0) {
    fill();
  } else {
    try {
      fill();
      setAsideAfter(newestStep);
      folder.commit(step);
    } catch (const PeerError &) {
      throw; // its type says whom to blame
    } catch (const std::exception &error) {
      folder.clearLeftovers();
      fail("{}. Step {} is not saved{}", error.what(), step,
           newestPath.empty() ? "" : fmt::format(", and {} is whole", newestPath.string()));
    }
    removeSuperseded();
    noteSaved(step);
    prune(step, nonFiniteSteps, flags.savesBest() ? best.evaluation : std::nullopt);
  }
  newestStep = step;
  newestPath = folder.path(step);
  // A launcher may kill the other ranks as soon as one exits.
  channel.barrier();
}

} // namespace zerocc::runtime
