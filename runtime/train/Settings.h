// The settings that a checkpoint records, so that a change to one does not go unseen.

#ifndef ZEROCC_RUNTIME_TRAIN_SETTINGS_H
#define ZEROCC_RUNTIME_TRAIN_SETTINGS_H

#include "runtime/train/Job.h"

namespace zerocc::runtime {

constexpr const char *kDataSetting = "data";

/// The keys of config.json and of adapter_config.json, and the new tokens.
Manifest::Settings describeModel(const plan::Plan &plan);

/// The rows, their order and the batch.
Manifest::Settings describeData(const Job &job);

/// Both of those, and the hyperparameters.
Manifest::Settings describeSettings(const Job &job);

struct Change {
  std::string name, before, now;

  /// "'seed' was 1 and is now 2"
  std::string wording() const;
};

std::vector<Change> findChanges(const Manifest &saved, const Manifest::Settings &now);

/// Whether `describeModel` is where a setting of this name comes from.
bool isModelSetting(std::string_view name);

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_TRAIN_SETTINGS_H
