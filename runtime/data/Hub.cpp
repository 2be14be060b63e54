// Recognises hub names, and maps between them and folders of the hub's cache.

#include "runtime/data/Hub.h"

#include "runtime/base/File.h"
#include "runtime/base/Json.h"
#include "runtime/data/PythonTool.h"

#include <algorithm>
#include <optional>

namespace zerocc::runtime {
namespace {

namespace fs = std::filesystem;

/// The hub's cache keeps owner/name at a commit in models--owner--name/snapshots/COMMIT.
std::optional<std::string> nameInCache(const fs::path &folder) {
  constexpr std::string_view kPrefix = "models--";
  std::string name = folder.parent_path().parent_path().filename();
  if (folder.parent_path().filename() != "snapshots" || !name.starts_with(kPrefix))
    return std::nullopt;

  name.erase(0, kPrefix.size());
  if (size_t slash = name.find("--"); slash != std::string::npos)
    name.replace(slash, 2, "/");
  return name;
}

bool hasAllWeights(const fs::path &folder) {
  fs::path index = folder / "model.safetensors.index.json";
  if (!fs::exists(index))
    return fs::exists(folder / "model.safetensors");
  json::object keys = readJsonObject(index);
  // What is wrong with an index is for the reader of the weights to say.
  const json::object *files = keys["weight_map"].if_object();
  return !files || std::ranges::all_of(*files, [&](const json::key_value_pair &entry) {
    return !entry.value().is_string() || fs::exists(folder / entry.value().get_string().c_str());
  });
}

bool isNamePart(std::string_view part) {
  return !part.empty() && part[0] != '.' && part[0] != '-' &&
         std::ranges::all_of(part, [](unsigned char c) {
           return std::isalnum(c) || c == '_' || c == '.' || c == '-';
         });
}

} // namespace

bool isHubName(const std::string &model) {
  // A file that is missing, or a link that leads nowhere, was meant to be on the disk.
  constexpr std::string_view kFileEndings[] = {".json",        ".mlir", ".pt2",
                                               ".safetensors", ".bin",  ".pt"};
  if (std::ranges::count(kFileEndings, lowerExtension(model)) > 0 ||
      fs::exists(fs::symlink_status(model)))
    return false;

  size_t slash = model.find('/');
  return isNamePart(model.substr(0, slash)) &&
         (slash == std::string::npos || isNamePart(model.substr(slash + 1)));
}

fs::path fetchModel(const std::string &model, bool withWeights, const fs::path &toolsFolder) {
  fs::path folder = model;
  std::vector<std::string> words;
  if (isHubName(model))
    words = {model};
  else if (std::optional<std::string> name = nameInCache(folder);
           name && (!fs::exists(folder) || (withWeights && !hasAllWeights(folder))))
    words = {*name, "--revision=" + folder.filename().string()};
  else
    return folder;
  PythonTool tool{"zerocc-fetch", words[0] + ": is not on the disk, and fetching it from the hub",
                  ", or name a folder that has the model", toolsFolder};
  if (withWeights)
    words.emplace_back("--weights");
  std::string printed = tool.run(words);
  return printed.substr(0, printed.rfind('\n'));
}

std::string portableName(const fs::path &modelFolder) {
  return nameInCache(modelFolder).value_or(modelFolder);
}

} // namespace zerocc::runtime
