// An output folder's run.json. Besides a run's counts, it tells which model that run saved.

#ifndef ZEROCC_RUNTIME_TRAIN_RUNSUMMARY_H
#define ZEROCC_RUNTIME_TRAIN_RUNSUMMARY_H

#include "runtime/base/Json.h"

#include <optional>

namespace zerocc::runtime {

class RunSummary {
public:
  /// Reads the folder's file. One that is absent or damaged says nothing.
  explicit RunSummary(std::filesystem::path folder);

  bool isEmpty() const { return members.empty(); }
  void setCounts(json::object counts);

  /// Takes note of the model that is now in the folder.
  void recordModel(int64_t step);
  void forgetModel();

  /// The step of the recorded model, if there is one.
  std::optional<int64_t> modelStep() const;
  /// Whether a file is part of the recorded model, and has not changed since.
  bool hasRecorded(const std::filesystem::path &file) const;

  void write() const;

private:
  std::filesystem::path folder;
  /// All but the version.
  json::object members;
};

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_TRAIN_RUNSUMMARY_H
