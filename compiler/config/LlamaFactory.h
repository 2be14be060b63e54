// Lets `zerocc` take LLaMA-Factory's command lines and YAML files.

#ifndef ZEROCC_COMPILER_CONFIG_LLAMAFACTORY_H
#define ZEROCC_COMPILER_CONFIG_LLAMAFACTORY_H

#include <map>
#include <span>
#include <string>
#include <vector>

namespace zerocc {

enum class FlagKind { Boolean, Number, Text };

/// zerocc's flags, without their dashes.
using OwnFlags = std::map<std::string, FlagKind, std::less<>>;

/// Whether a word after `zerocc train` names a YAML file of flags.
bool isJobFile(std::string_view word);

/// Turns the words after `zerocc train`, which may be those of `llamafactory-cli train`, into
/// words that use only `own` flags. Fails with a list of all that cannot be turned.
std::vector<std::string> translateTrainWords(std::span<const std::string> words,
                                             const OwnFlags &own);

/// The same for `llamafactory-cli export`, whose `export_dir` becomes `--output`.
std::vector<std::string> translateExportWords(std::span<const std::string> words,
                                              const OwnFlags &own);

} // namespace zerocc

#endif // ZEROCC_COMPILER_CONFIG_LLAMAFACTORY_H
