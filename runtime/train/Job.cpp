#include "runtime/train/Job.h"

#include "runtime/data/Hub.h"
#include "runtime/support/Error.h"
#include "runtime/train/Resume.h"
#include "runtime/weights/Archive.h"

#include <cmath>
#include <random>

namespace zerocc::runtime {
namespace {

namespace fs = std::filesystem;

/// The archive that has the weights, or empty if a folder has them.
fs::path findArchive(const plan::Plan &plan, const RunFlags &flags) {
  if (flags.modelPath.empty())
    return plan::text(plan.model()->archive());
  return isArchive(flags.modelPath) ? flags.modelPath : "";
}

fs::path findModelFolder(const plan::Plan &plan, const RunFlags &flags) {
  bool isGiven = !flags.modelPath.empty() && !isArchive(flags.modelPath);
  std::string model = isGiven ? flags.modelPath : std::string(plan::text(plan.model()->path()));
  bool withWeights = !flags.trainFromScratch && findArchive(plan, flags).empty();
  fs::path folder = fetchModel(model, withWeights, plan::text(plan.tools_path()));
  if (!isGiven)
    return folder;
  if (!fs::is_directory(folder))
    fail("'--model_name_or_path' is '{}', which is not a folder; name one that save_pretrained "
         "wrote, or a model of the hub as org/name",
         flags.modelPath);
  return fs::canonical(folder);
}

std::optional<fs::path> findWeights(const plan::Plan &plan, const RunFlags &flags,
                                    const fs::path &modelFolder) {
  if (flags.trainFromScratch)
    return std::nullopt;
  if (fs::path archive = findArchive(plan, flags); !archive.empty()) {
    if (!fs::exists(archive))
      fail("{}: no such file; name the archive with the weights in '--model_name_or_path', or "
           "pass --train_from_scratch",
           archive.string());
    return archive;
  }
  if (modelFolder.empty())
    fail("the model was compiled without weights; name a folder that has them with "
         "--model_name_or_path, or pass --train_from_scratch");
  return modelFolder;
}

/// Finds out now, not after training, whether a file can be made.
void checkWritable(const fs::path &file) {
  // Ranks on several hosts may have the same process id.
  fs::path probe = fmt::format("{}.probe-{}", file.string(), std::random_device()());
  if (fs::is_directory(file))
    fail("{}: is a folder, where a file is to be written; move it away", file.string());
  writeFile(probe, "probe");
  fs::remove(probe);
}

fs::path prepareOutput(const plan::Plan &plan, const RunFlags &flags, const fs::path &modelFolder) {
  fs::path folder = flags.outputDir;
  std::error_code error;
  for (const fs::path &input : {modelFolder, fs::path(plan::text(plan.model()->adapter_path()))})
    if (fs::equivalent(folder, input, error))
      fail("'--output_dir' is '{}', which holds the model that training starts from; name another "
           "folder, so that it is not overwritten",
           folder.string());
  fs::create_directories(folder, error);
  if (error)
    fail("'--output_dir' is '{}', which cannot be made: {}; name another folder", folder.string(),
         error.message());
  checkWritable(folder / "metrics.jsonl");
  if (!flags.profile.empty())
    checkWritable(flags.profile);
  return folder;
}

int64_t countSteps(const Job &job) {
  return job.flags.maxSteps > 0 ? job.flags.maxSteps : job.batches().stepsFor(job.flags.epochs);
}

} // namespace

void checkFlags(const plan::Plan &plan, const RunFlags &flags) {
  resolveTraining(*plan.training(), flags, std::nullopt);
  checkDataFlags(flags);
  if (flags.maxSteps <= 0 && flags.epochs == 0)
    fail("'--num_train_epochs' is 0, so there is nothing to train; raise it, or give --max_steps");
  if (evaluates(flags) && plan::findEntry(plan, "eval") == nullptr)
    fail("'--eval_data' cannot be used, since the plan has no 'eval' entry; drop the flag");
  if (plan::findEntry(plan, "step") == nullptr || plan::byteCount(plan.decision()) == 0)
    fail("the plan has no 'step' that reports a decision; compile it again");
  if (plan.target() != plan::Target::Cpu && flags.scramble)
    fail("'--scramble' works only on the CPU target; drop it");
  if (flags.scramble && !flags.profile.empty())
    fail("'--profile' cannot time ops that '--scramble' defers; drop one of them");
}

ModelFiles::ModelFiles(const plan::Plan &plan, const RunFlags &flags)
    : modelFolder(findModelFolder(plan, flags)),
      weights(plan, findWeights(plan, flags, modelFolder), flags.seed),
      outputFolder(prepareOutput(plan, flags, modelFolder)),
      writer(plan, outputFolder, modelFolder) {}

Job::Job(const plan::Plan &plan, const RunFlags &flags)
    : ModelFiles(plan, flags), plan(plan), flags(flags), checkpoint(openCheckpoint(flags)),
      loader(plan, flags, modelFolder, outputFolder), data(loader.training()),
      evalData(loader.evaluation(data)), steps(countSteps(*this)),
      training(resolveTraining(*plan.training(), flags, steps)) {
  writer.chatTemplate = loader.chatTemplate();
  checkResumable(*this);
}

Batches Job::batches() const {
  Batches batches(data, *plan.training(), plan.world_size(), flags.seed, flags.shuffle,
                  plan.model());
  if (checkpoint)
    batches.resume(stepsDone(), {checkpoint->manifest.epoch, checkpoint->manifest.row});
  return batches;
}

int64_t Job::interval(double flag) const {
  return flag < 1 ? std::ceil(flag * static_cast<double>(steps)) : std::floor(flag);
}

} // namespace zerocc::runtime
