#include "runtime/profile/Wording.h"

#include <fmt/format.h>

namespace zerocc::report {

std::string_view kindName(plan::CollectiveKind kind) {
  constexpr std::string_view kNames[] = {"all_gather", "reduce_scatter", "all_reduce",
                                         "all_to_all"};
  return kNames[static_cast<size_t>(kind)];
}

std::string_view phaseName(plan::Phase phase) {
  constexpr std::string_view kNames[] = {"forward", "backward", "update"};
  return kNames[static_cast<size_t>(phase)];
}

std::string streamName(int stream) {
  constexpr const char *kNames[] = {"compute", "collectives", "host copies"};
  return stream < std::ssize(kNames) ? kNames[stream] : fmt::format("stream {}", stream);
}

std::string formatBytes(uint64_t bytes) {
  constexpr std::string_view kUnits[] = {"B", "KiB", "MiB", "GiB", "TiB"};
  size_t unit = 0;
  auto value = static_cast<double>(bytes);
  for (; value >= 1024 && unit + 1 < std::size(kUnits); ++unit)
    value /= 1024;
  return fmt::format("{:.{}f} {}", value, unit == 0 ? 0 : 1, kUnits[unit]);
}

std::string formatSeconds(double seconds) {
  if (seconds >= 1)
    return fmt::format("{:.2f} s", seconds);
  return fmt::format("{:.{}f} ms", 1e3 * seconds, seconds >= 0.01 ? 1 : 3);
}

std::string counted(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", fmt::group_digits(count), noun, count == 1 ? "" : "s");
}

} // namespace zerocc::report
