// Connects the processes that a launcher started.

#ifndef ZEROCC_RUNTIME_LAUNCH_CLUSTER_H
#define ZEROCC_RUNTIME_LAUNCH_CLUSTER_H

#include "runtime/Backend.h"
#include "runtime/launch/Rendezvous.h"

namespace zerocc::runtime {

/// The processes that a launcher started, as one of them sees them. All messages pass rank 0.
class Cluster final : public HostChannel {
public:
  /// Meets the others. Fails unless each host has equally many consecutive ranks.
  Cluster(const Launch &launch, const Identity &identity, const RunFlags &flags);

  const Placement &placement() const { return place; }
  /// Each rank as messages call it: with its host, if there are several.
  const std::vector<std::string> &names() const { return rankNames; }
  /// The cores that the ranks of this machine may use between them, and this rank's share.
  int machineCores() const { return allCores; }
  int ownCores() const { return coreShare; }

  Star takeSupervisors() { return std::move(meeting.supervisors); }

  void barrier() override { allGather({}); }
  void broadcast(std::span<std::byte> bytes, int root) override;
  std::vector<std::string> allGather(std::string_view own) override;

private:
  void findHosts(const Launch &launch);
  void findAddress();
  /// Waits until `isDone(connection)` holds for the connection to `peer`.
  void await(int peer, const std::function<bool(Connection &)> &isDone);
  std::string receiveFrom(int peer);

  Meeting meeting;
  double timeoutSeconds;
  Placement place;
  std::vector<std::string> rankNames;
  int allCores = 1, coreShare = 1;
};

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_LAUNCH_CLUSTER_H
