// Reads and writes run.json, the summary of a run.

#include "runtime/train/RunSummary.h"

#include "runtime/base/Error.h"
#include "runtime/base/File.h"
#include "runtime/base/ModelFolder.h"
#include "runtime/base/Paths.h"
#include "runtime/train/OutputFolder.h"

namespace zerocc::runtime {
namespace {

namespace fs = std::filesystem;

constexpr const char *kModelStep = "model_step", *kModelFiles = "model_files";

/// A file's size and time of change; a checksum would have to read the whole model.
json::value stampOf(const fs::path &path) {
  if (fs::is_directory(path)) {
    json::object stamps;
    for (const fs::path &entry : entriesOf(path))
      stamps[entry.filename().native()] = stampOf(entry);
    return stamps;
  }
  std::error_code brokenLink;
  return json::array{fs::file_size(path, brokenLink),
                     fs::last_write_time(path, brokenLink).time_since_epoch().count()};
}

json::object readMembers(const fs::path &file) try {
  json::object members = readJsonObject(file);
  members.erase("version");
  return members;
} catch (const Error &) {
  return {};
}

} // namespace

RunSummary::RunSummary(fs::path given)
    : folder(std::move(given)), members(readMembers(folder / kSummaryName)) {}

void RunSummary::setCounts(json::object counts) { members = std::move(counts); }

void RunSummary::recordModel(int64_t step) {
  json::object files;
  for (const fs::path &file : modelFilesIn(folder))
    files[file.filename().native()] = stampOf(file);
  members[kModelStep] = step;
  members[kModelFiles] = std::move(files);
}

void RunSummary::forgetModel() {
  members.erase(kModelStep);
  members.erase(kModelFiles);
}

std::optional<int64_t> RunSummary::modelStep() const {
  const json::value *step = members.if_contains(kModelStep);
  return step && step->is_int64() ? std::optional(step->get_int64()) : std::nullopt;
}

bool RunSummary::hasRecorded(const fs::path &file) const {
  const json::value *files = members.if_contains(kModelFiles);
  if (files == nullptr || !files->is_object())
    return false;
  const json::value *stamp = files->get_object().if_contains(file.filename().native());
  return stamp != nullptr && *stamp == stampOf(file);
}

void RunSummary::write() const {
  // `OutputFolder` knows the file as zerocc's by how it starts.
  std::string text = R"({"version": 1)";
  for (const auto &[key, value] : members)
    text += fmt::format(R"(, "{}": {})", std::string_view(key), json::serialize(value));
  writeFile(folder / kSummaryName, text + "}\n");
}

} // namespace zerocc::runtime
