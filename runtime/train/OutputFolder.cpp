#include "runtime/train/OutputFolder.h"

#include "runtime/checkpoint/Folder.h"
#include "runtime/support/Format.h"
#include "runtime/support/ModelFolder.h"
#include "runtime/support/Paths.h"
#include "runtime/train/Resume.h"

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

OutputFolder::OutputFolder(const RunFlags &flags, bool isKeeper) : root(flags.outputDir) {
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

  mayReplace = flags.checkpoints.overwrite || resumesFromOutput(flags);
  if (!mayReplace)
    refuseToReplace(flags);
}

void OutputFolder::refuseToReplace(const RunFlags &flags) const {
  constexpr const char *kRemedy =
      "name another folder, or give --overwrite_output_dir to replace it";
  if (std::vector<fs::path> files = modelFilesIn(root); !files.empty())
    fail("'--output_dir' is '{}', which holds an earlier model's {}; {}", root.string(),
         files.front().filename().string(), kRemedy);

  if (!flags.checkpoints.exportFrom.empty())
    return;
  for (const auto &[name, opening] : kOpenings)
    if (fs::exists(root / name) && !isEmptyOrStartsWith(root / name, opening))
      fail("'--output_dir' is '{}', whose {} zerocc did not write; {}", root.string(), name,
           kRemedy);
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
  // The old weights go first and the new ones come last, so that a failure between leaves no
  // weights beside another model's config.
  std::vector<fs::path> old = modelFilesIn(root);
  if (mayReplace)
    for (const fs::path &file : old)
      fs::remove_all(file);
  else if (!old.empty())
    warn("{}: a model that was saved there during this run is now in {}", root.string(),
         CheckpointFolder(root).setAside(old).string());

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
