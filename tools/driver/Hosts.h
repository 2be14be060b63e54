// Coordinates `zerocc train` when it is started once for each rank or node.

#ifndef ZEROCC_TOOLS_DRIVER_HOSTS_H
#define ZEROCC_TOOLS_DRIVER_HOSTS_H

#include "compiler/config/Machine.h"
#include "runtime/launch/Cluster.h"
#include "tools/driver/CommandLine.h"

namespace zerocc {

/// This machine, with the world size and the ranks per node that a launcher or NNODES and
/// NPROC_PER_NODE ask for.
Machine detectMachine(const CompileFlags &flags);

/// The copies of `zerocc train` that were started for each rank or each node, if there are several.
/// Each makes or finds the binary on its own, so they must plan for the same hardware, though hosts
/// differ in memory, in cores and in what has been calibrated.
class Hosts {
public:
  /// Under a launcher, this meets the other ranks.
  explicit Hosts(const CommandLine &line);

  /// Under a launcher, it has rank 0's rates and the least memory of any host.
  const Machine &machine() const { return agreed; }

  /// Runs `step` and waits until all ranks have, so that none waits long for one that failed.
  /// Without a launcher it does nothing.
  void ifLaunched(const std::function<void()> &step);

private:
  void meetRanks(const runtime::Launch &launch, const CommandLine &line);
  void meetNodes(const runtime::Nodes &nodes, const CommandLine &line);
  Hardware agreeOn(Hardware own);

  Machine agreed;
  std::optional<runtime::Cluster> cluster;
};

} // namespace zerocc

#endif // ZEROCC_TOOLS_DRIVER_HOSTS_H
