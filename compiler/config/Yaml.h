// Reads a YAML file of settings as command-line arguments.

#ifndef ZEROCC_COMPILER_CONFIG_YAML_H
#define ZEROCC_COMPILER_CONFIG_YAML_H

#include <string>
#include <string_view>
#include <vector>

namespace zerocc {

/// One setting, from a command line or a file.
struct Argument {
  std::string name, value;
  /// For messages: `'--name'` or `FILE:LINE: 'name'`.
  std::string place;
  /// Nothing was written after the name, which is also what an unset shell variable leaves.
  bool isBlank = false;
};

constexpr int kMaxYamlDepth = 16;

bool isYamlNull(std::string_view word);

/// Reads a YAML mapping as a command line would give it: a written null is left out, a list is
/// joined with commas, and a mapping becomes JSON.
std::vector<Argument> parseYamlArguments(std::string_view text, std::string_view file);

} // namespace zerocc

#endif // ZEROCC_COMPILER_CONFIG_YAML_H
