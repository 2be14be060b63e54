// Checks the machine, creates the backend, and starts whichever ranks belong here.

#include "runtime/launch/Ranks.h"

#include "runtime/exec/Arena.h"
#include "runtime/launch/LocalChannel.h"
#include "runtime/launch/NodeLauncher.h"
#include "runtime/launch/Processes.h"
#include "runtime/launch/Signals.h"

namespace zerocc::runtime {

Ranks::Ranks(const plan::Plan &plan, const RunFlags &flags, BackendFactory create)
    : plan(plan), flags(flags), create(std::move(create)),
      options{.timeoutSeconds = flags.timeoutSeconds,
              .scramble = flags.scramble,
              .cudaGraphs = flags.cudaGraphs,
              .shareGpus = flags.shareGpus} {}

void Ranks::createBackend(int defaultThreads) {
  options.threads = flags.threads.value_or(defaultThreads);
  backend = create(plan, options);
}

void Ranks::checkMachine(int ranks) const {
  Arena::checkRoom(*plan.memory(), ranks);
  runInChild("the check of this machine", [&] { backend->checkMachine(); });
}

void Ranks::runRank(int rank, HostChannel &channel, const Body &body) {
  resources = backend->openRank(rank, channel);
  body(*resources.device, *resources.communicator, channel);
  if (cluster)
    channel.barrier(); // a peer may still be reading from this rank's connections
  resources.communicator.reset();
  resources.device.reset();
}

int Ranks::run(const Body &body, const Preparation &prepare) {
  outliveReaders();
  // A calibration measures this host alone, whatever job its variables describe.
  if (std::optional<Nodes> nodes = findNodes(); nodes && !flags.calibrate)
    return runNode(*nodes, body, prepare);

  std::optional<Launch> launch = findLaunch();
  if (launch && std::cmp_not_equal(launch->worldSize, plan.world_size()))
    fail("the launcher's world size ({0}) is {1}, but the plan's is {2}; start {2} ranks, or "
         "compile with --world_size {1}",
         launch->sizeVariable, launch->worldSize, plan.world_size());
  return launch && launch->worldSize > 1 ? runOne(*launch, body, prepare) : runAll(body, prepare);
}

int Ranks::runAll(const Body &body, const Preparation &prepare) {
  auto count = static_cast<int>(plan.world_size());
  if (count > kMaxLocalRanks)
    fail("the plan has {} ranks, and one machine runs at most {}; start it on several hosts with a "
         "launcher, or compile with a smaller --world_size",
         count, kMaxLocalRanks);
  createBackend(std::max(usableCores() / count, 1));
  checkMachine(count);
  prepare(nullptr);

  LocalChannel channel(count, options.timeoutSeconds);
  auto runOwn = [&](int rank) {
    channel.join(rank);
    runRank(rank, channel, body);
  };
  return runRanks(count, runOwn, options.timeoutSeconds);
}

int Ranks::runNode(const Nodes &nodes, const Body &body, const Preparation &prepare) {
  auto planned = static_cast<int>(plan.ranks_per_node());
  int perNode = nodes.ranksEach.value_or(planned);
  if (std::cmp_not_equal(nodes.count * perNode, plan.world_size()) ||
      (nodes.count > 1 && perNode != planned))
    fail("NNODES is {} and NPROC_PER_NODE is {}, but the plan is for NNODES={} and "
         "NPROC_PER_NODE={}; set those, or compile with --world_size {} --ranks_per_node {}",
         nodes.count, nodes.ranksEach ? std::to_string(perNode) : "not set",
         plan.world_size() / planned, planned, nodes.count * perNode, perNode);
  if (nodes.count == 1)
    return runAll(body, prepare);

  int firstRank = *nodes.launchOf(0, perNode).rank;
  return launchNode(firstRank, perNode, [&](int rank) {
    return runOne(nodes.launchOf(rank - firstRank, perNode), body, prepare);
  });
}

int Ranks::runOne(const Launch &launch, const Body &body, const Preparation &prepare) {
  options.placement = cluster.emplace(launch, Identity(flags.given, plan), flags).placement();
  createBackend(cluster->ownCores());

  // All of this is supervised, so that the other hosts hear of a failure.
  auto runLaunched = [&](int rank) {
    int ranksPerHost = cluster->placement().ranksPerHost;
    if (std::cmp_not_equal(ranksPerHost, plan.ranks_per_node()))
      fail("the launcher's ranks per node are {0}, but the plan's are {1}; start {1} on each host, "
           "or compile with --ranks_per_node {0}",
           ranksPerHost, plan.ranks_per_node());
    checkMachine(ranksPerHost);

    Agreement agreement(*cluster, rank);
    warns = rank == 0; // all read the same inputs
    prepare(&agreement);
    warns = true;
    runRank(rank, *cluster, body);
  };
  return runRankOf(*cluster, runLaunched, options.timeoutSeconds);
}

} // namespace zerocc::runtime
