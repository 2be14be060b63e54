// Runs each rank in a process of its own.

#ifndef ZEROCC_RUNTIME_LAUNCH_PROCESSES_H
#define ZEROCC_RUNTIME_LAUNCH_PROCESSES_H

#include <functional>
#include <string_view>

namespace zerocc::runtime {

class Cluster;

/// A process for each rank is sound only up to about here.
constexpr int kMaxLocalRanks = 1024;

/// Runs `body(rank)` in a forked process for each rank, and returns 0 or a `stoppedStatus` when all
/// have ended. When one fails, dies or stays suspended, the others are killed and one `Error` names
/// it. None outlives the caller.
int runRanks(int count, const std::function<void(int)> &body, double timeoutSeconds = 1800);

/// The same for this process's one rank of a cluster, all of whose processes end alike.
int runRankOf(Cluster &cluster, const std::function<void(int)> &body, double timeoutSeconds);

/// Runs `body` in a process, called `name` if it dies. An `Error` that it throws arrives unchanged.
void runInChild(std::string_view name, const std::function<void()> &body);

/// The cores that this process may run on.
int usableCores();

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_LAUNCH_PROCESSES_H
