// Forks a node's processes, and waits for them to end or fail.

#include "runtime/launch/NodeLauncher.h"

#include "runtime/launch/Child.h"
#include "runtime/launch/SharedMemory.h"
#include "runtime/launch/Signals.h"

#include <algorithm>
#include <deque>

namespace zerocc::runtime {
namespace {

/// After one process has failed, the others get this long to tell the other nodes why.
constexpr double kGraceSeconds = 3;

bool hasEnded(Child &child) { return child.activity() >= Activity::Finished; }
bool hasFailed(Child &child) { return child.activity() > Activity::Finished; }

} // namespace

int launchNode(int firstRank, int count, const std::function<int(int)> &body) {
  Signals signals;
  SharedArray<Vitals> vitals(count);
  SharedArray<int> statuses(count);
  std::deque<Child> children;
  for (int index = 0; index < count; ++index)
    children.emplace_back(
        [&] {
          signals.release();
          statuses[index] = body(firstRank + index);
        },
        vitals[index]);

  Naps naps;
  bool hasPassedOn = false;
  auto nap = [&] {
    naps.until({signals.interest()});
    signals.drain();
    if (signals.stopSignal() != 0 && !std::exchange(hasPassedOn, true))
      for (const Child &child : children)
        child.kill(signals.stopSignal());
  };
  auto haveAllEnded = [&] { return std::ranges::all_of(children, hasEnded); };

  while (!haveAllEnded() && std::ranges::none_of(children, hasFailed))
    nap();
  auto failed = std::ranges::find_if(children, hasFailed);
  if (failed == children.end())
    return statuses[0];

  for (double end = naps.total() + kGraceSeconds; !haveAllEnded() && naps.total() < end;)
    nap();
  // Until the ranks have met, a stop signal simply ends them.
  if (signals.stopSignal() != 0 && failed->fatalSignal() == signals.stopSignal())
    return stoppedStatus(signals.stopSignal());
  if (*failed->vitals.lastWords)
    throw Error(failed->vitals.lastWords);
  throw Error(failed->death(fmt::format("rank {}", firstRank + (failed - children.begin()))));
}

} // namespace zerocc::runtime
