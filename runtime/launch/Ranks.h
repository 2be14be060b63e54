// Starts a plan's ranks, with or without a launcher.

#ifndef ZEROCC_RUNTIME_LAUNCH_RANKS_H
#define ZEROCC_RUNTIME_LAUNCH_RANKS_H

#include "runtime/launch/Agreement.h"
#include "runtime/launch/Cluster.h"

namespace zerocc::runtime {

using BackendFactory =
    std::function<std::unique_ptr<Backend>(const plan::Plan &, const BackendOptions &)>;

/// A plan's ranks: all of them on this machine, one of them under a launcher, or with NNODES
/// those of this node.
class Ranks {
public:
  using Body = std::function<void(Device &, Communicator &, HostChannel &)>;
  /// Under a launcher it runs in every rank, and gets the means to compare them. Otherwise it runs
  /// once before they are forked, and gets null.
  using Preparation = std::function<void(Agreement *)>;

  /// `plan` and `flags` outlive this object.
  Ranks(const plan::Plan &plan, const RunFlags &flags, BackendFactory create);

  /// Known once the ranks have run.
  int threads() const { return options.threads; }

  /// Checks the machine, prepares, and runs `body` in a process for each rank. Returns the job's
  /// exit status once all its ranks have ended.
  int run(const Body &body, const Preparation &prepare = [](Agreement *) {});

private:
  int runAll(const Body &body, const Preparation &prepare);
  int runNode(const Nodes &nodes, const Body &body, const Preparation &prepare);
  int runOne(const Launch &launch, const Body &body, const Preparation &prepare);

  void createBackend(int defaultThreads);
  void checkMachine(int ranks) const;
  void runRank(int rank, HostChannel &channel, const Body &body);

  const plan::Plan &plan;
  const RunFlags &flags;
  BackendFactory create;
  BackendOptions options;
  std::optional<Cluster> cluster;
  std::unique_ptr<Backend> backend;
  // A member, so that a failing rank exits without tearing down, which may wait for its peers.
  RankResources resources;
};

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_LAUNCH_RANKS_H
