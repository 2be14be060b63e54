// Finds a run's model files, checks its flags, and counts its steps.

#include "runtime/train/Job.h"

#include "runtime/base/Error.h"
#include "runtime/data/Hub.h"
#include "runtime/formats/Archive.h"
#include "runtime/formats/Mesh.h"
#include "runtime/train/Resume.h"
#include "runtime/train/RunInputs.h"
#include "runtime/weights/UntrainedTokens.h"

#include <fmt/format.h>

#include <cmath>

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
         "wrote, or a model of the hub",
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

OutputFolder openOutput(const plan::Plan &plan, const RunFlags &flags, const fs::path &modelFolder,
                        bool isKeeper) {
  Inputs inputs = findInputs(plan, flags);
  inputs.addModel(modelFolder); // a hub name has led there
  checkInputsSpared(inputs, flags);
  return {flags, isKeeper};
}

/// With a frozen head, a token that the model never learnt cannot be taught.
void checkTeachable(const plan::Plan &plan, const InitialWeights &weights,
                    const TokenDescription &tokens) {
  std::optional<size_t> head = weights.find("lm_head.weight");
  bool trainsCopy = weights.find("base_model.model.lm_head.weight").has_value();
  if (!head || trainsCopy || plan.parameters()->Get(*head)->trainable() ||
      !weights.storedTensor(*head))
    return;

  UntrainedTokens untrained(*weights.storedTensor(*head), tokens);
  for (const plan::TrainedRows *rows : plan::items(plan.model()->trained_rows()))
    if (weights.find(plan::text(rows->matrix())) == head)
      for (int64_t token : plan::items(rows->rows()))
        std::erase(untrained.learnt, token);

  if (untrained.learnt.empty())
    return;

  const std::string &token = tokens.specialTokens.at(untrained.learnt.front());
  if (plan::text(plan.model()->adapter_config()).empty())
    fail("{}: has the model write {}, which it never learnt and a frozen head cannot be taught; "
         "train the head too, as with --freeze_extra_modules embed_tokens,lm_head",
         tokens.name, token);
  fail("{}: has the model write {}, which it never learnt and LoRA alone cannot teach; compile "
       "with --trainable_token_indices {}, as zerocc train does by itself",
       tokens.name, token, fmt::join(untrained.used, ","));
}

int64_t countSteps(const Job &job) {
  if (!job.flags.trains)
    return 0;
  return job.flags.maxSteps > 0 ? job.flags.maxSteps : job.batches().stepsFor(job.flags.epochs);
}

} // namespace

RunFlags withStageOf(const plan::Plan &plan, RunFlags flags) {
  plan::Objective compiled = plan.training()->objective(), &given = flags.dataFlags.objective;
  if (given == plan::Objective::Unnamed)
    given = compiled;

  if (given != compiled && (plan::learnsPreferences(given) || plan::learnsPreferences(compiled)))
    fail("'--stage' is {0}, but this binary was compiled for {1}; compile with --stage {0}",
         plan::stageName(given),
         plan::learnsPreferences(compiled) ? plan::stageName(compiled) : "pt and sft");
  return flags;
}

void checkFlags(const plan::Plan &plan, const RunFlags &flags) {
  resolveTraining(*plan.training(), flags, std::nullopt);
  checkDataFlags(flags);
  checkPreferenceFlags(*plan.training(), flags.preferences);
  if (flags.loraPlusRatio && plan::text(plan.model()->adapter_config()).empty())
    fail("'--loraplus_lr_ratio' needs '--finetuning_type' lora; give that, or leave it out");
  if (!flags.trains && findCheckpoint(flags))
    fail(
        "'--do_train' is false, so there is nothing to resume; to evaluate a checkpoint, write its "
        "model with --export_checkpoint, and name that");
  if (flags.trains && flags.maxSteps <= 0 && flags.epochs == 0)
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

ModelFiles::ModelFiles(const plan::Plan &plan, const RunFlags &flags, bool isKeeper)
    : modelFolder(findModelFolder(plan, flags)),
      output(openOutput(plan, flags, modelFolder, isKeeper)),
      weights(plan, findWeights(plan, flags, modelFolder), flags.seed),
      writer(plan, output.draft(), modelFolder) {}

Job::Job(const plan::Plan &plan, const RunFlags &flags, bool isKeeper)
    : ModelFiles(plan, flags, isKeeper), plan(plan), flags(flags),
      reference(openReference(plan, flags, findWeights(plan, flags, modelFolder))),
      checkpoint(findCheckpoint(flags)), loader(plan, flags, modelFolder, output.path()),
      data(loader.training()), evalData(loader.evaluation(data)),
      restartsEpoch(startsEpochAgain(*this)), steps(countSteps(*this)),
      training(resolveTraining(*plan.training(), flags,
                               flags.trains ? std::optional(steps) : std::nullopt)),
      reports(isKeeper ? chooseReports(plan, flags) : Reports()) {
  if (evalData)
    evalBatches().checkFiller(INT64_MAX);
  if (!flags.trains)
    return;

  writer.checkCoverage();
  TokenDescription tokens(data.description(),
                          flags.data.empty() ? flags.dataFlags.dataset : flags.data);
  checkTeachable(plan, weights, tokens);
  writer.describeTokens(tokens);
  checkResumable(*this);

  batches().checkFiller(steps);
}

Batches Job::batches() const {
  Batches batches(data, *plan.training(), plan::batchRanks(plan), flags.seed, flags.shuffle,
                  plan.model(), flags.dataFlags.dropLast);
  if (checkpoint) {
    int64_t row = restartsEpoch ? 0 : checkpoint->manifest.row;
    batches.resume(stepsDone(), {checkpoint->manifest.epoch, row});
  }
  return batches;
}

Batches Job::evalBatches() const {
  return {*evalData,         *plan.training(), plan::batchRanks(plan),  flags.seed,
          /*shuffle=*/false, plan.model(),     flags.dataFlags.dropLast};
}

std::function<double(int64_t)> Job::epochsAfter() const {
  return [rows = batches(), resumed = stepsDone()](int64_t step) {
    // The steps before a resume may have had another batch size, and are taken as evenly spread.
    int64_t known = std::max(step, resumed);
    auto [epoch, row] = rows.position(known);
    double epochs =
        static_cast<double>(epoch) +
        static_cast<double>(row) / static_cast<double>(rows.globalRows() * rows.stepsPerEpoch());
    return step < resumed ? epochs * static_cast<double>(step) / static_cast<double>(resumed)
                          : epochs;
  };
}

int64_t Job::interval(double flag) const {
  return flag < 1 ? std::ceil(flag * static_cast<double>(steps)) : std::floor(flag);
}

} // namespace zerocc::runtime
