// Declares the checked form of a DeepSpeed config.

#ifndef ZEROCC_COMPILER_CONFIG_DEEPSPEEDCONFIG_H
#define ZEROCC_COMPILER_CONFIG_DEEPSPEEDCONFIG_H

#include "compiler/Options.h"
#include "compiler/config/Field.h"
#include "compiler/config/Keys.h"

#include <map>

namespace zerocc {

/// A DeepSpeed config in which every key is known and supported.
class DeepSpeedConfig {
public:
  /// What holds without `--deepspeed`: stage 3, and the rest left to the flags and the planner.
  DeepSpeedConfig();
  /// Warns of the keys that have no effect, and fails with a list of all that are refused.
  DeepSpeedConfig(json::object document, std::string file);
  /// From a file or, as Trainer also allows, from the JSON itself.
  static DeepSpeedConfig load(const std::string &fileOrText);

  /// The value at a path of the table of keys, however it was spelled. "auto" reads as absent.
  Field operator[](std::string_view path) const;
  bool isAuto(std::string_view path) const;

  /// Sets the optimizer, the scheduler and the run-time settings.
  void readTraining(Options &options) const;

  std::string text() const { return json::serialize(root.value()); }

private:
  /// The keys that apply under this config's optimizer and scheduler.
  std::vector<const Key *> keysIn(std::string_view section) const;
  void collect(const Field &section, const Key &key, std::vector<std::string> &problems);
  /// What an absent or "auto" key stands for; null leaves it to the flags.
  json::value defaultOf(const Key &key, const Options &options) const;

  Field root;
  std::string_view optimizer, scheduler;
  std::map<std::string_view, Field> fields;
};

} // namespace zerocc

#endif // ZEROCC_COMPILER_CONFIG_DEEPSPEEDCONFIG_H
