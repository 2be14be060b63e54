// Lists the files that make up a model in a folder: its weights and its description.

#include "runtime/base/ModelFolder.h"

#include "runtime/base/Error.h"
#include "runtime/base/Json.h"
#include "runtime/base/Paths.h"

#include <algorithm>
#include <fnmatch.h>
#include <set>
#include <span>

namespace fs = std::filesystem;

namespace zerocc {
namespace {

constexpr const char *kWeights[] = {"model.safetensors",
                                    "model.*.safetensors",
                                    "model-*-of-*.safetensors",
                                    "model.safetensors.index*.json",
                                    "pytorch_model.bin",
                                    "pytorch_model-*-of-*.bin",
                                    "pytorch_model.bin.index.json",
                                    "adapter_model.safetensors",
                                    "adapter_model-*-of-*.safetensors",
                                    "adapter_model.safetensors.index.json",
                                    "adapter_model.bin",
                                    "consolidated.safetensors",
                                    "tf_model.h5",
                                    "flax_model.msgpack"};

/// Besides `kCompanionFiles`.
constexpr const char *kDescriptions[] = {"config.json",
                                         "adapter_config.json",
                                         "quantize_config.json",
                                         "preprocessor_config.json",
                                         "video_preprocessor_config.json",
                                         "processor_config.json",
                                         "training_args.bin",
                                         "spiece.model",
                                         "sentencepiece.bpe.model",
                                         "tekken.json",
                                         "additional_chat_templates"};

bool isLike(std::span<const char *const> patterns, const std::string &name) {
  return std::ranges::any_of(
      patterns, [&](const char *pattern) { return fnmatch(pattern, name.c_str(), 0) == 0; });
}

bool isWeights(const std::string &name) { return isLike(kWeights, name); }

bool isDescription(const std::string &name) {
  return isLike(kDescriptions, name) || isLike(kCompanionFiles, name);
}

std::vector<fs::path> entriesThat(bool (*isWanted)(const std::string &), const fs::path &folder) {
  std::vector<fs::path> entries = entriesOf(folder);
  std::erase_if(entries, [&](const fs::path &entry) { return !isWanted(entry.filename()); });
  return entries;
}

/// An index may give its shards any names.
std::set<std::string> shardsNamedIn(const fs::path &index) try {
  std::set<std::string> names;
  json::object contents = readJsonObject(index);
  if (const json::object *files = contents["weight_map"].if_object())
    for (const auto &[tensor, file] : *files)
      if (file.is_string())
        names.emplace(file.get_string());
  return names;
} catch (const Error &) {
  return {}; // a damaged index is for the reader of the weights to report
}

} // namespace

std::vector<fs::path> weightFilesIn(const fs::path &folder) {
  std::set<std::string> names;
  for (const fs::path &file : entriesThat(isWeights, folder)) {
    names.insert(file.filename());
    if (file.extension() == ".json")
      names.merge(shardsNamedIn(file));
  }

  // Only the folder's own entries are taken, wherever an index points.
  std::vector<fs::path> files = entriesOf(folder);
  std::erase_if(files, [&](const fs::path &file) {
    return !names.contains(file.filename()) || fs::is_directory(fs::symlink_status(file));
  });
  return files;
}

std::vector<fs::path> descriptionFilesIn(const fs::path &folder) {
  return entriesThat(isDescription, folder);
}

std::vector<fs::path> modelFilesIn(const fs::path &folder) {
  std::vector<fs::path> files = weightFilesIn(folder);
  std::ranges::copy(descriptionFilesIn(folder), std::back_inserter(files));
  return files;
}

bool isModelFileName(const std::string &name) { return isWeights(name) || isDescription(name); }

} // namespace zerocc
