// The names and units that reports use for ops, phases, axes, streams and amounts.

#include "runtime/profile/Wording.h"

#include <fmt/format.h>

namespace zerocc::report {

std::string_view kindName(plan::CollectiveKind kind) {
  switch (kind) {
  case plan::CollectiveKind::AllGather:
    return "all_gather";
  case plan::CollectiveKind::ReduceScatter:
    return "reduce_scatter";
  case plan::CollectiveKind::AllReduce:
    return "all_reduce";
  case plan::CollectiveKind::AllToAll:
    return "all_to_all";
  }
  return {};
}

std::string_view phaseName(plan::Phase phase) {
  switch (phase) {
  case plan::Phase::Forward:
    return "forward";
  case plan::Phase::Backward:
    return "backward";
  case plan::Phase::Update:
    return "update";
  }
  return {};
}

std::string_view axisName(plan::AxisKind kind) {
  switch (kind) {
  case plan::AxisKind::Node:
    return "node";
  case plan::AxisKind::Data:
    return "data";
  case plan::AxisKind::Expert:
    return "expert";
  case plan::AxisKind::Sequence:
    return "sequence";
  }
  return {};
}

static std::string_view streamKindName(plan::StreamKind kind) {
  switch (kind) {
  case plan::StreamKind::Compute:
    return "compute";
  case plan::StreamKind::Collectives:
    return "collectives";
  case plan::StreamKind::CopiesIn:
    return "copies in";
  case plan::StreamKind::CopiesOut:
    return "copies out";
  case plan::StreamKind::Host:
    return "host work";
  }
  return {};
}

std::string streamName(const plan::Plan &plan, int stream) {
  plan::StreamKind kind = plan::streamKind(plan, stream);
  auto earlier = std::ranges::count(plan::items(plan.streams()) | std::views::take(stream), kind);

  std::string name(streamKindName(kind));
  return earlier == 0 ? name : fmt::format("{} {}", name, earlier + 1);
}

std::string axisNames(const std::vector<plan::AxisKind> &axes) {
  return fmt::format("{}", fmt::join(axes | std::views::transform(axisName), ", "));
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
