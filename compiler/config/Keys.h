// Every key of a DeepSpeed config that zerocc knows, and what it does with each.

#ifndef ZEROCC_COMPILER_CONFIG_KEYS_H
#define ZEROCC_COMPILER_CONFIG_KEYS_H

#include "runtime/base/Json.h"

#include <span>
#include <vector>

namespace zerocc {

struct Key {
  enum Use {
    /// Objects, by what becomes of a member that is not in the table: as in DeepSpeed it is an
    /// error or it has no effect, which earns a warning unless the whole object has none.
    StrictSection,
    LenientSection,
    InertSection,
    /// Read when the options are resolved; `name` says to what effect.
    Compiled,
    /// Becomes the run-time setting `name`.
    RealSetting,
    WholeSetting,
    BooleanSetting,
    /// A list of two reals, which become `name` with 1 and 2 appended.
    PairSetting,
    /// Steers only DeepSpeed's own machinery.
    Inert,
    /// Asks for a report or a log that zerocc does not write; `name` says what to do instead.
    Unheeded,
    /// Turns on `name`, which would change the result or the memory, and is refused.
    Unsupported,
  };

  std::string_view path;
  Use use;
  std::string_view name = {};
  /// DeepSpeed's default for a setting. For an unsupported key, the one value that is harmless; a
  /// number also stands for those below it.
  json::value usual = nullptr;
  /// The types of optimizer or scheduler that take the key; empty for all.
  std::vector<std::string_view> owners = {};
  /// Other spellings of the last part of `path`.
  std::vector<std::string_view> aliases = {};
};

std::span<const Key> deepSpeedKeys();

} // namespace zerocc

#endif // ZEROCC_COMPILER_CONFIG_KEYS_H
