// The supervisor, which forks ranks and watches over them.

#include "runtime/launch/Processes.h"

#include "runtime/launch/Child.h"
#include "runtime/launch/Cluster.h"
#include "runtime/launch/Coordinator.h"
#include "runtime/launch/SharedMemory.h"
#include "runtime/launch/Signals.h"

#include <algorithm>
#include <deque>
#include <sched.h>

namespace zerocc::runtime {
namespace {

/// Watches over some consecutive ranks. The supervisor of rank 0 also coordinates the job, and the
/// others report to it. It runs no library and never blocks, so it outlasts whatever a rank does.
class Supervisor {
public:
  Supervisor(std::vector<std::string> names, int firstRank, int count, Star star, double timeout)
      : names(std::move(names)), firstRank(firstRank), timeout(timeout),
        beat(Coordinator::beatSeconds(timeout)), star(std::move(star)), vitals(count),
        heldAt(count, -1), advances(count) {
    if (firstRank == 0)
      coordinator.emplace(this->names, timeout);
  }

  int run(const std::function<void(int)> &body) {
    for (size_t index = 0; index < heldAt.size(); ++index)
      children.emplace_back(
          [&] {
            signals.forwardToParent();
            star.clear();
            body(firstRank + static_cast<int>(index));
          },
          vitals[index]);

    Naps naps(beat);
    for (double lap = 0; !verdict.fields.hasEnded;) {
      Verdict before = verdict;
      sinceBeat += lap;
      signals.drain();
      sampleProgress(lap);
      coordinator ? coordinate(lap) : follow(lap);
      obey();
      lap = verdict == before ? naps.until(interests()) : 0;
    }
    for (const Child &child : children)
      child.kill();
    if (coordinator)
      awaitHangUps();
    if (!verdict.text.empty())
      throw Error(verdict.text);
    // The signal may have come too late to stop anything.
    auto asks = static_cast<int64_t>(vitals[0].asks & ~Vitals::kHeld);
    int64_t stopAt = verdict.fields.stopAt;
    bool wasStopped = stopAt == 0 || (stopAt > 0 && asks > stopAt);
    return wasStopped ? stoppedStatus(verdict.fields.stopSignal) : 0;
  }

private:
  /// Only once a beat, since a report that changes is sent at once.
  void sampleProgress(double lap) {
    sinceSample += lap;
    if (sinceSample < beat)
      return;

    sinceSample = 0;
    for (size_t index = 0; index < advances.size(); ++index)
      advances[index] += vitals[index].hasAdvanced.exchange(false) ? 1 : 0;
  }

  Report observe(size_t index) {
    Child &child = children[index];
    const std::string &name = names[firstRank + index];
    Report report{{child.activity(), signals.stopSignal(), heldAt[index], advances[index]}};
    if (report.fields.activity > Activity::Finished)
      report.text = *child.vitals.lastWords ? fmt::format("{}: {}", name, child.vitals.lastWords)
                                            : child.death(name);
    return report;
  }

  void coordinate(double lap) {
    for (size_t index = 0; index < children.size(); ++index)
      coordinator->hear(static_cast<int>(index), observe(index));
    for (int rank = 1; Connection &connection : star) {
      while (std::optional<std::string> message = connection.receive())
        coordinator->hear(rank, Report::decode(*message));
      if (connection.isClosed())
        coordinator->lose(rank);
      ++rank;
    }
    Verdict before = std::exchange(verdict, coordinator->decide(lap));
    tell(verdict.encode(), verdict != before);

    // Whoever pressed Ctrl-C expects an answer at once.
    if (verdict.fields.stopSignal == SIGINT && before.fields.stopSignal == 0)
      std::fputs("note: stopping after this step; Ctrl-\\ quits at once, without saving\n", stderr);
  }

  void follow(double lap) {
    Report before = std::exchange(reported, observe(0));
    tell(reported.encode(), reported != before);
    sinceVerdict += lap;
    while (std::optional<std::string> message = star[0].receive()) {
      verdict = Verdict::decode(*message);
      sinceVerdict = 0;
    }
    bool isGone = star[0].isClosed();
    if (verdict.fields.hasEnded || (!isGone && sinceVerdict < timeout + 3 * beat))
      return;
    verdict.fields.hasEnded = true;
    verdict.text = reported.fields.activity == Activity::Failed ? reported.text
                   : isGone ? Coordinator::lossOf(names[0])
                            : silenceOf(names[0], timeout).what();
    // Should rank 0 wake up, it then learns why this one has gone.
    star[0].send(Report{{Activity::Failed}, verdict.text}.encode());
  }

  void tell(const std::string &message, bool isNews) {
    if (!isNews && sinceBeat < beat / 2)
      return;
    sinceBeat = 0;
    for (Connection &connection : star)
      if (connection.flush() || isNews)
        connection.send(message);
  }

  void obey() {
    for (size_t index = 0; index < advances.size(); ++index)
      vitals[index].jobAdvances = verdict.fields.advances;

    for (size_t index = 0; verdict.fields.stopSignal != 0 && index < heldAt.size(); ++index) {
      vitals[index].stopSignal = verdict.fields.stopSignal;
      if (heldAt[index] < 0)
        heldAt[index] = static_cast<int64_t>(vitals[index].asks.fetch_or(Vitals::kHeld));
      if (!verdict.fields.hasEnded)
        vitals[index].stopAt = verdict.fields.stopAt;
    }
  }

  std::vector<pollfd> interests() const {
    std::vector<pollfd> all{signals.interest()};
    for (const Connection &connection : star)
      all.push_back(connection.interest());
    return all;
  }

  /// Closing a socket with unread reports in it would discard a verdict that is still on its way.
  void awaitHangUps() {
    for (Naps naps; naps.total() < 1; naps.until(interests())) {
      signals.drain();
      for (Connection &connection : star)
        while (connection.receive())
          continue;
      if (std::ranges::all_of(star, &Connection::isClosed))
        return;
    }
  }

  std::vector<std::string> names;
  int firstRank;
  double timeout, beat, sinceBeat = 0, sinceVerdict = 0, sinceSample = 0;
  Signals signals;
  Star star;
  SharedArray<Vitals> vitals;
  std::vector<int64_t> heldAt;
  std::vector<uint32_t> advances;
  std::deque<Child> children;
  std::optional<Coordinator> coordinator;
  Report reported;
  Verdict verdict;
};

} // namespace

int runRanks(int count, const std::function<void(int)> &body, double timeoutSeconds) {
  std::vector<std::string> names(count);
  for (int rank = 0; rank < count; ++rank)
    names[rank] = fmt::format("rank {}", rank);
  return Supervisor(std::move(names), 0, count, {}, timeoutSeconds).run(body);
}

int runRankOf(Cluster &cluster, const std::function<void(int)> &body, double timeoutSeconds) {
  return Supervisor(cluster.names(), cluster.placement().rank, 1, cluster.takeSupervisors(),
                    timeoutSeconds)
      .run(body);
}

void runInChild(std::string_view name, const std::function<void()> &body) {
  SharedArray<Vitals> vitals(1);
  Child child(body, vitals[0]);
  child.await();
  if (child.activity() != Activity::Finished)
    throw Error(*vitals[0].lastWords ? vitals[0].lastWords : child.death(name));
}

int usableCores() {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) != 0)
    fail("cannot count the cores: {}; pass --threads", std::strerror(errno));
  return CPU_COUNT(&cores);
}

} // namespace zerocc::runtime
