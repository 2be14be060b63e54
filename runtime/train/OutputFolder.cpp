// Checks what the output folder holds, and replaces its model by way of a draft.

#include "runtime/train/OutputFolder.h"

#include "runtime/base/Format.h"
#include "runtime/base/ModelFolder.h"
#include "runtime/base/Paths.h"
#include "runtime/checkpoint/Folder.h"
#include "runtime/train/Resume.h"
#include "runtime/train/RunSummary.h"

#include <fcntl.h>
#include <random>
#include <sys/resource.h>

namespace zerocc::runtime {
namespace {

namespace fs = std::filesystem;

/// How the files that a run writes beside its model start. With other contents, they are the
/// user's.
constexpr std::pair<const char *, std::string_view> kOpenings[] = {
    {kMetricsName, R"({"step": )"},
    {kEvaluationsName, R"({"step": )"},
    {kSummaryName, R"({"version": )"}};

bool isEmptyOrStartsWith(const fs::path &path, std::string_view opening) {
  MappedFile file(path);
  return opening.starts_with(file.bytes().substr(0, opening.size()));
}

std::vector<fs::path> foreignLogsIn(const fs::path &folder) {
  std::vector<fs::path> files;
  for (const auto &[name, opening] : kOpenings)
    if (fs::exists(folder / name) && !isEmptyOrStartsWith(folder / name, opening))
      files.push_back(folder / name);
  return files;
}

/// Whether `folder` has the same contents under the same name.
bool hasCopyIn(const fs::path &folder, const fs::path &original) {
  fs::path copy = folder / original.filename();
  if (fs::is_directory(original))
    return std::ranges::all_of(entriesOf(original),
                               [&](const fs::path &entry) { return hasCopyIn(copy, entry); });
  return fs::is_regular_file(original) && fs::is_regular_file(copy) &&
         MappedFile(original).bytes() == MappedFile(copy).bytes();
}

/// Finds out now, not after training, whether a file can be made.
void checkWritable(const fs::path &file) {
  if (fs::is_directory(file))
    fail("{}: is a folder, where a file is to be written; move it away", file.string());
  // Ranks on several hosts may have the same process id.
  fs::path probe = fmt::format("{}.probe-{}", file.string(), std::random_device()());
  writeFile(probe, "probe");
  fs::remove(probe);
}

bool resumesFromOutput(const RunFlags &flags) {
  if (!flags.checkpoints.exportFrom.empty())
    return false;
  std::optional<fs::path> resumed = findCheckpoint(flags);
  return resumed && std::ranges::any_of(CheckpointFolder(flags.outputDir).list(), [&](auto &own) {
           return isSameFile(own.second, *resumed);
         });
}

} // namespace

OutputFolder::OutputFolder(const RunFlags &flags, bool isKeeper)
    : root(flags.outputDir), overwrites(flags.checkpoints.overwrite) {
  std::error_code error;
  fs::create_directories(root, error);
  if (error)
    fail("'--output_dir' is '{}', which cannot be made: {}; name another folder", root.string(),
         error.message());
  if (!isKeeper)
    return;

  // The lock comes first, since another job might save a model after the folder was looked at.
  lock.emplace(root, std::min(5.0, flags.timeoutSeconds / 2));
  for (const auto &[name, opening] : kOpenings)
    checkWritable(root / name);
  if (!flags.profile.empty())
    checkWritable(flags.profile);

  if (flags.trains && !overwrites && !resumesFromOutput(flags))
    refuseToReplace(flags);
}

void OutputFolder::refuseToReplace(const RunFlags &flags) const {
  constexpr const char *kRemedy =
      "name another folder, or give --overwrite_output_dir to replace it";
  std::vector<fs::path> files = modelFilesIn(root);

  // A scheduler may start a job again after it has ended.
  if (!weightFilesIn(root).empty() && !flags.checkpoints.resumeFrom.empty() &&
      CheckpointFolder(root).list().empty())
    fail("'--output_dir' is '{}', which holds a finished model in {} and no checkpoint to resume "
         "from. If this job saved it, nothing is left to do. To train another, name another "
         "folder; --overwrite_output_dir would discard this one for good",
         root.string(), files.front().filename().string());
  if (!files.empty())
    fail("'--output_dir' is '{}', which holds an earlier model's {}; {}", root.string(),
         files.front().filename().string(), kRemedy);

  if (!flags.checkpoints.exportFrom.empty())
    return;
  if (std::vector<fs::path> logs = foreignLogsIn(root); !logs.empty())
    fail("'--output_dir' is '{}', whose {} zerocc did not write; {}", root.string(),
         logs.front().filename().string(), kRemedy);
}

void OutputFolder::resumeFrom(int64_t step) const {
  if (std::vector<fs::path> logs = foreignLogsIn(root); !overwrites && !logs.empty())
    warn("{}: the {} that zerocc did not write is now in {}", root.string(),
         logs.front().filename().string(), CheckpointFolder(root).setAside(logs).string());

  // The run parts from the one that saved a later model. That is noted now, since by the time the
  // model is replaced, the run may have resumed again from a checkpoint past it.
  if (RunSummary summary(root); summary.modelStep() > step) {
    summary.forgetModel();
    summary.write();
  }
}

void OutputFolder::checkRoom(uint64_t bytes, uint64_t largestFile, std::string_view what) const {
  // Some network file systems give every size as 0.
  if (fs::space_info disk = fs::space(root); disk.capacity > 0 && disk.available < bytes)
    fail("'--output_dir' is '{}', which has {} of free space, and saving {} takes {}; make room, "
         "or name a folder on another disk",
         root.string(), formatBytes(disk.available), what, formatBytes(bytes));

  if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < largestFile)
    fail("{}: the model's file of {} is too large for the limit of {}; raise `ulimit -f`",
         root.string(), formatBytes(largestFile), formatBytes(limit.rlim_cur));
}

fs::path OutputFolder::draft() const { return CheckpointFolder(root).modelDraft(); }

void OutputFolder::startDraft() const {
  discardDraft();
  fs::create_directory(draft());
}

void OutputFolder::discardDraft() const {
  std::error_code ignored;
  fs::remove_all(draft(), ignored);
}

void OutputFolder::replaceModel() const {
  RunSummary summary(root);
  std::vector<fs::path> others = modelFilesIn(root);
  std::erase_if(others, [&](const fs::path &file) { return summary.hasRecorded(file); });
  auto isMadeAgain = [&](const fs::path &file) { return hasCopyIn(draft(), file); };
  if (!overwrites && !std::ranges::all_of(others, isMadeAgain))
    warn("{}: the model files that this run does not continue, such as {}, are now in {}",
         root.string(), others.front().filename().string(),
         CheckpointFolder(root).setAside(others).string());

  // The old weights go first and the new ones come last, so that a failure between leaves no
  // weights beside another model's config.
  for (const fs::path &file : modelFilesIn(root))
    fs::remove_all(file);

  std::vector<fs::path> weights = weightFilesIn(draft());
  for (const fs::path &file : entriesOf(draft()))
    if (std::ranges::count(weights, file) == 0)
      fs::rename(file, root / file.filename());
  for (const fs::path &file : weights)
    fs::rename(file, root / file.filename());

  discardDraft();
  OffsetFile(root, O_RDONLY).sync();
}

} // namespace zerocc::runtime
