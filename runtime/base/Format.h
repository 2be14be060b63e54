// Formats byte counts and times for people to read.

#ifndef ZEROCC_RUNTIME_BASE_FORMAT_H
#define ZEROCC_RUNTIME_BASE_FORMAT_H

#include <fmt/core.h>

#include <cmath>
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

/// As "1:02:03".
inline std::string formatClock(double seconds) {
  int64_t whole = std::llround(seconds);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

} // namespace zerocc

#endif // ZEROCC_RUNTIME_BASE_FORMAT_H
