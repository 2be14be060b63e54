// What a rank shares with the process that forked it and watches over it.

#ifndef ZEROCC_RUNTIME_LAUNCH_VITALS_H
#define ZEROCC_RUNTIME_LAUNCH_VITALS_H

#include "runtime/base/Error.h"

#include <atomic>
#include <csignal>
#include <cstring>
#include <unistd.h>

namespace zerocc::runtime {

enum class Activity : uint8_t {
  Working,
  Waiting, // for its peers
  Suspended,
  Finished,
  Failed,
  /// It gave up on a peer, whose own fate may explain more.
  LostPeer,
  TimedOut
};

/// A failure that is probably another rank's fault.
class PeerError : public Error {
public:
  PeerError(Activity ending, const std::string &message) : Error(message), ending(ending) {}

  Activity ending;
};

inline PeerError silenceOf(std::string_view peer, double seconds) {
  return {Activity::TimedOut,
          fmt::format("{} has been silent for {} seconds; if it is only slow, raise --timeout",
                      peer, seconds)};
}

struct Vitals {
  /// Set in `asks` once the job is to stop, in the same operation that reads their count.
  static constexpr uint64_t kHeld = uint64_t{1} << 63;

  pid_t parent = 0;
  std::atomic<int> waits = 0;
  /// The calls of `mustStop` so far, and how many of them are to return false.
  std::atomic<uint64_t> asks = 0;
  std::atomic<int64_t> stopAt = -1;
  /// The signal that asked for the stop. It is set before `stopAt`.
  std::atomic<int> stopSignal = 0;

  /// The rank raises it, through kernels/cpu/Progress.h, and its supervisor lowers it.
  std::atomic<bool> hasAdvanced = false;
  /// It grows as long as any rank of the job advances.
  std::atomic<uint32_t> jobAdvances = 0;

  Activity ending = Activity::Failed;
  char lastWords[8192] = {};
};

/// Null in a process that is not a rank.
inline Vitals *ownVitals = nullptr;

/// Marks its scope as a wait for other ranks, so that this one is not taken for the silent one.
class Waiting {
public:
  Waiting() { add(1); }
  Waiting(const Waiting &) = delete;
  ~Waiting() { add(-1); }

private:
  static void add(int waits) {
    if (ownVitals)
      ownVitals->waits += waits;
  }
};

/// How long a wait has lasted since any rank advanced. The peer that it is for may itself wait for
/// one that is busy, whereas a hang soon stops them all.
class Stall {
public:
  void add(double lap) {
    uint32_t advances = jobAdvances();
    total = advances == seen ? total + lap : 0;
    seen = advances;
  }

  double seconds() const { return total; }

private:
  static uint32_t jobAdvances() { return ownVitals ? ownVitals->jobAdvances.load() : 0; }

  uint32_t seen = jobAdvances();
  double total = 0;
};

/// Every rank calls this before each step. After a stop signal to any process of the job, it
/// returns true from the same call on for all ranks. Until then it talks to nobody.
inline bool mustStop() {
  uint64_t asks = ownVitals ? ownVitals->asks++ : 0;
  if (!(asks & Vitals::kHeld))
    return false;
  // The answer needs only the supervisors, so a peer that is inside a collective cannot delay it.
  Waiting waiting;
  while (ownVitals->stopAt < 0)
    usleep(1000);
  return static_cast<int64_t>(asks & ~Vitals::kHeld) >= ownVitals->stopAt;
}

/// Such as "SIGTERM", once `mustStop` has returned true.
inline std::string stopSignalName() {
  int signal = ownVitals->stopSignal;
  return signal == SIGINT ? "SIGINT" : signal == SIGHUP ? "SIGHUP" : "SIGTERM";
}

/// Ends this process from any thread, with no tearing down, which might wait for peers.
[[noreturn]] inline void exitWith(const std::exception &error) {
  if (ownVitals) {
    if (const auto *secondary = dynamic_cast<const PeerError *>(&error))
      ownVitals->ending = secondary->ending;
    std::strncpy(ownVitals->lastWords, error.what(), sizeof ownVitals->lastWords - 1);
    kill(ownVitals->parent, SIGCONT); // a suspended supervisor would otherwise outlive its job
  } else {
    std::fprintf(stderr, "error: %s\n", error.what());
  }
  std::fflush(nullptr);
  _exit(EXIT_FAILURE);
}

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_LAUNCH_VITALS_H
