// Lists the files that a run reads, and checks that its outputs spare them.

#include "runtime/train/RunInputs.h"

#include "runtime/base/Error.h"
#include "runtime/base/Json.h"
#include "runtime/base/ModelFolder.h"
#include "runtime/checkpoint/Folder.h"
#include "runtime/train/OutputFolder.h"
#include "runtime/train/Results.h"
#include "runtime/train/Resume.h"

#include <sstream>

namespace zerocc::runtime {
namespace {

namespace fs = std::filesystem;

/// The files that dataset_info.json gives for the names in `--dataset` and `--eval_dataset`.
void addDatasets(Inputs &inputs, const DataFlags &flags) try {
  std::string names = flags.dataset + " " + flags.evalDataset;
  std::ranges::replace(names, ',', ' ');
  fs::path folder = flags.datasetDir, info = folder / "dataset_info.json";

  std::istringstream words(names);
  for (std::string name; words >> name;) {
    inputs.add(info);
    json::object datasets = readJsonObject(info);
    if (json::object *dataset = datasets[name].if_object())
      if (const json::string *file = (*dataset)["file_name"].if_string())
        inputs.add(folder / file->c_str());
  }
} catch (const Error &) {
  return; // what is wrong with the file is for the reader of the data to say
}

/// The files that a run writes beside its model.
std::vector<std::string_view> reportNames() {
  std::vector<std::string_view> names{kMetricsName, kEvaluationsName, kSummaryName};
  names.insert(names.end(), std::begin(kResultNames), std::end(kResultNames));
  names.insert(names.end(), std::begin(kPlotNames), std::end(kPlotNames));
  return names;
}

/// All that a run or an export may replace, move or remove in the output folder.
std::vector<fs::path> filesAtStake(const RunFlags &flags) {
  fs::path folder = flags.outputDir;
  if (!flags.trains)
    return {folder / kAllResultsName, folder / kEvalResultsName};

  std::vector<fs::path> files = modelFilesIn(folder);
  if (!flags.checkpoints.exportFrom.empty())
    return files;
  for (std::string_view name : reportNames())
    files.push_back(folder / name);
  for (const auto &[step, checkpoint] : CheckpointFolder(folder).list())
    files.push_back(checkpoint);
  return files;
}

void checkProfile(Inputs inputs, const RunFlags &flags) {
  if (std::optional<fs::path> checkpoint = findCheckpoint(flags))
    inputs.add(*checkpoint);
  inputs.checkOutput("--profile", flags.profile);

  // Neither file need exist yet.
  fs::path profile = fs::weakly_canonical(fs::absolute(flags.profile));
  fs::path folder = fs::weakly_canonical(fs::absolute(flags.outputDir));
  std::string name = profile.filename();
  bool isTaken = std::ranges::count(reportNames(), name) > 0 || isModelFileName(name);
  if (isTaken && profile == folder / name)
    fail("'--profile' is '{}', where the run saves something else; name another file",
         flags.profile);
}

} // namespace

Inputs findInputs(const plan::Plan &plan, const RunFlags &flags) {
  Inputs inputs;
  inputs.add("/proc/self/exe");

  inputs.addModel(flags.modelPath);
  inputs.addModel(flags.preferences.reference);
  for (const flatbuffers::String *path :
       {plan.model()->path(), plan.model()->archive(), plan.model()->adapter_path()})
    inputs.addModel(plan::text(path));

  for (const std::string &path : {flags.data, flags.evalData, flags.dataFlags.chatTemplate})
    inputs.add(path);
  addDatasets(inputs, flags.dataFlags);
  return inputs;
}

void checkInputsSpared(const Inputs &inputs, const RunFlags &flags) {
  if (flags.trains && inputs.has(flags.outputDir))
    fail("'--output_dir' is '{}', which holds the model or the data that training starts from; "
         "name another folder, so that it is not overwritten",
         flags.outputDir);

  for (const fs::path &file : filesAtStake(flags))
    if (std::optional<fs::path> input = inputs.lostWith(file))
      fail("'--output_dir' is '{}', whose {} is or holds the input {}; name another folder, so "
           "that it is not moved or replaced",
           flags.outputDir, file.filename().string(), input->string());

  if (!flags.profile.empty())
    checkProfile(inputs, flags);
}

} // namespace zerocc::runtime
