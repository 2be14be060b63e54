// Formats byte counts for people to read.

#ifndef ZEROCC_RUNTIME_BASE_FORMAT_H
#define ZEROCC_RUNTIME_BASE_FORMAT_H

#include <fmt/core.h>

#include <string>

namespace zerocc {

/// In binary units, as `--memory_limit` takes them: "76.50 GiB".
inline std::string formatBytes(uint64_t bytes) {
  constexpr const char *kUnits[] = {"KiB", "MiB", "GiB", "TiB"};
  if (bytes < 1024)
    return fmt::format("{} B", bytes);
  double value = bytes / 1024.0;
  size_t unit = 0;
  for (; value >= 1024 && unit + 1 < std::size(kUnits); ++unit)
    value /= 1024;
  return fmt::format("{:.2f} {}", value, kUnits[unit]);
}

} // namespace zerocc

#endif // ZEROCC_RUNTIME_BASE_FORMAT_H
