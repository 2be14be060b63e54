// Hears how each rank fares, arranges stops, and decides which rank a failure is due to.

#include "runtime/launch/Coordinator.h"

#include <fmt/format.h>

#include <algorithm>

namespace zerocc::runtime {

Coordinator::Coordinator(std::vector<std::string> names, double timeoutSeconds)
    : timeoutSeconds(timeoutSeconds), graceSeconds(3 * beatSeconds(timeoutSeconds)) {
  for (std::string &name : names)
    ranks.push_back({std::move(name)});
}

double Coordinator::beatSeconds(double timeoutSeconds) {
  return std::clamp(timeoutSeconds / 10, 0.05, 1.0);
}

std::string Coordinator::lossOf(std::string_view name) {
  return fmt::format("{} has gone: its process was killed, or its host is down", name);
}

void Coordinator::hear(int rank, const Report &report) {
  hasAdvanced |= report.fields.advances != ranks[rank].report.fields.advances;
  ranks[rank].report = report;
  if (!ranks[rank].is(Activity::Suspended))
    ranks[rank].silentSeconds = 0;
}

void Coordinator::lose(int rank) {
  Rank &lost = ranks[rank];
  if (lost.report.fields.activity < Activity::Finished)
    lost.report = {{Activity::Failed}, lossOf(lost.name)};
}

const Verdict &Coordinator::decide(double seconds) {
  if (verdict.fields.hasEnded)
    return verdict;
  if (std::optional<std::string> error = findError(seconds)) {
    verdict.fields.hasEnded = true;
    verdict.text = *error;
    return verdict;
  }
  arrangeStop();
  announceProgress(seconds);
  // A job that is stopped before its first step has nothing to save.
  verdict.fields.hasEnded =
      verdict.fields.stopAt == 0 ||
      std::ranges::all_of(ranks, [](const Rank &rank) { return rank.is(Activity::Finished); });
  return verdict;
}

const Coordinator::Rank *Coordinator::first(Activity activity) const {
  auto found = std::ranges::find_if(ranks, [&](const Rank &rank) { return rank.is(activity); });
  return found == ranks.end() ? nullptr : &*found;
}

std::optional<std::string> Coordinator::findError(double seconds) {
  if (const Rank *failed = first(Activity::Failed))
    return failed->report.text;

  for (Rank &rank : ranks)
    rank.silentSeconds += rank.report.fields.activity < Activity::Finished ? seconds : 0;
  std::string silence = nameSilent([&](const Rank &rank) {
    return rank.silentSeconds > std::max(timeoutSeconds, graceSeconds);
  });
  if (!silence.empty())
    return silence;

  // A rank that gave up on a peer is heard only once all others have had time to report.
  const Rank *complainer = first(Activity::TimedOut);
  complainer = complainer ? complainer : first(Activity::LostPeer);
  if (!complainer)
    return std::nullopt;
  if (sinceComplaint > graceSeconds)
    return blame(*complainer);
  sinceComplaint += std::min(seconds, graceSeconds / 3);
  return std::nullopt;
}

/// The peer that a rank waited for may itself be waiting for another.
std::string Coordinator::blame(const Rank &complainer) const {
  if (complainer.is(Activity::LostPeer))
    return complainer.report.text;
  std::string silence = nameSilent([&](const Rank &rank) {
    return rank.is(Activity::Suspended) || rank.silentSeconds > graceSeconds;
  });
  if (silence.empty())
    silence = nameSilent([](const Rank &rank) { return rank.is(Activity::Working); });
  return silence.empty() ? complainer.report.text : silence;
}

/// Empty if there is no such rank.
std::string Coordinator::nameSilent(const std::function<bool(const Rank &)> &isSilent) const {
  auto found = std::ranges::find_if(ranks, isSilent);
  if (found == ranks.end())
    return "";
  auto others = std::count_if(found + 1, ranks.end(), isSilent);
  std::string name = found->name;
  if (found->is(Activity::Suspended))
    name += ", whose process is suspended,";
  if (others > 0)
    name += fmt::format(" (like {} more)", others);
  return silenceOf(name, timeoutSeconds).what();
}

/// At most once a beat, since every new verdict goes to all ranks.
void Coordinator::announceProgress(double seconds) {
  sinceAnnouncement += seconds;
  if (!hasAdvanced || sinceAnnouncement < beatSeconds(timeoutSeconds))
    return;

  ++verdict.fields.advances;
  hasAdvanced = false;
  sinceAnnouncement = 0;
}

/// All ranks stop where the furthest was held, so none is asked to undo a step.
void Coordinator::arrangeStop() {
  int64_t least = INT64_MAX, most = -1;
  for (const Rank &rank : ranks) {
    if (verdict.fields.stopSignal == 0)
      verdict.fields.stopSignal = rank.report.fields.stopSignal;
    least = std::min(least, rank.report.fields.heldAt);
    most = std::max(most, rank.report.fields.heldAt);
  }
  if (least >= 0)
    verdict.fields.stopAt = most;
}

} // namespace zerocc::runtime
