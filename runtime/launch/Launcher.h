// What torchrun, deepspeed, mpirun, srun or LLaMA-Factory's variables have told this process.

#ifndef ZEROCC_RUNTIME_LAUNCH_LAUNCHER_H
#define ZEROCC_RUNTIME_LAUNCH_LAUNCHER_H

#include <optional>
#include <string>

namespace zerocc::runtime {

struct Launch {
  /// The variable that gave `worldSize`, for messages.
  std::string sizeVariable;
  int worldSize = 1;
  /// Absent if only the size was given.
  std::optional<int> rank;
  /// The ranks on this host, if the launcher tells.
  std::optional<int> localSize;

  /// Where rank 0 is; the address is empty if nothing tells.
  std::string address;
  int port = 0;
  /// torchrun's own store holds that port.
  bool portHasStore = false;

  /// The same for all ranks of a job. Unless `isJobUnique`, another job on this host may share it.
  std::string job;
  bool isJobUnique = true;

  /// Whether all ranks are known to be on this machine.
  bool isOnOneMachine() const;
};

/// None if no launcher started this process, or Slurm did as a job's only task, or it stands for a
/// whole node.
std::optional<Launch> findLaunch();

/// A job that is started once on each node, as `llamafactory-cli` is, and starts that node's ranks.
struct Nodes {
  /// NNODES, NODE_RANK and NPROC_PER_NODE.
  int count = 1;
  std::optional<int> index, ranksEach;
  /// Where rank 0 is, and which job this is.
  Launch meeting;

  /// What a launcher of `perNode` ranks a node would tell one of this node's. Fails if a variable
  /// that this takes is missing.
  Launch launchOf(int localRank, int perNode) const;
};

/// None if these variables ask for nothing, or if a launcher has started each rank already.
std::optional<Nodes> findNodes();

/// Whether this is the only process that was started for its job, or the first of several.
bool isFirstProcess();

/// Removes the `--local_rank=N` that deepspeed puts first; its variables say the same.
void dropLocalRank(int &argc, char **argv);

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_LAUNCH_LAUNCHER_H
