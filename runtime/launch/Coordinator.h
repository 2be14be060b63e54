// Decides, from what all supervisors report, when a job ends and which rank is to blame.

#ifndef ZEROCC_RUNTIME_LAUNCH_COORDINATOR_H
#define ZEROCC_RUNTIME_LAUNCH_COORDINATOR_H

#include "runtime/launch/Connection.h"
#include "runtime/launch/Vitals.h"

#include <functional>

namespace zerocc::runtime {

struct RankState {
  Activity activity = Activity::Working;
  /// The stop signal that its supervisor has had, or 0.
  int stopSignal = 0;
  /// How often the rank had called `mustStop` when it was held.
  int64_t heldAt = -1;
  /// The beats in which it has advanced.
  uint32_t advances = 0;

  bool operator==(const RankState &) const = default;
};

struct JobState {
  /// The job's first stop signal, or 0. Once there is one, ranks are to wait at their next
  /// `mustStop` until `stopAt` is known.
  int stopSignal = 0;
  int64_t stopAt = -1;
  bool hasEnded = false;
  /// The beats in which any rank has advanced.
  uint32_t advances = 0;

  bool operator==(const JobState &) const = default;
};

/// The text of each is the error, if there is one.
using Report = Note<RankState>;
using Verdict = Note<JobState>;

class Coordinator {
public:
  Coordinator(std::vector<std::string> names, double timeoutSeconds);

  /// Reports and verdicts are repeated this often, as signs of life.
  static double beatSeconds(double timeoutSeconds);

  /// The error for a rank whose supervisor has hung up.
  static std::string lossOf(std::string_view name);

  void hear(int rank, const Report &report);
  /// The rank's supervisor has hung up.
  void lose(int rank);
  /// `seconds` have passed since the last call.
  const Verdict &decide(double seconds);

private:
  struct Rank {
    std::string name;
    Report report{};
    double silentSeconds = 0;

    bool is(Activity activity) const { return report.fields.activity == activity; }
  };

  const Rank *first(Activity activity) const;
  std::optional<std::string> findError(double seconds);
  std::string blame(const Rank &complainer) const;
  std::string nameSilent(const std::function<bool(const Rank &)> &isSilent) const;
  void arrangeStop();
  void announceProgress(double seconds);

  std::vector<Rank> ranks;
  double timeoutSeconds, graceSeconds, sinceComplaint = 0, sinceAnnouncement = 0;
  bool hasAdvanced = false;
  Verdict verdict;
};

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_LAUNCH_COORDINATOR_H
