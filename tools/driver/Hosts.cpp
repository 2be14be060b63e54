// Counts each node's ranks, and lets the copies of `zerocc train` meet and agree.

#include "tools/driver/Hosts.h"

#include "compiler/config/Resolve.h"

namespace zerocc {

/// As in LLaMA-Factory, a node has a rank for each GPU unless something says otherwise.
static int64_t ranksOfEach(const runtime::Nodes &nodes, const CompileFlags &flags,
                           const Machine &machine) {
  if (nodes.ranksEach)
    return *nodes.ranksEach;
  if (flags.ranksPerNode)
    return *flags.ranksPerNode;
  return std::max<int64_t>(flags.worldSize ? *flags.worldSize / nodes.count : machine.gpus, 1);
}

Machine detectMachine(const CompileFlags &flags) {
  Machine machine = Machine::detect(flags.target != "cpu");
  if (std::optional<runtime::Nodes> nodes = runtime::findNodes()) {
    machine.ranksPerNode = ranksOfEach(*nodes, flags, machine);
    machine.worldSize = nodes->count * *machine.ranksPerNode;
  } else if (std::optional<runtime::Launch> launch = runtime::findLaunch()) {
    machine.worldSize = launch->worldSize;
    machine.ranksPerNode = launch->localSize;
  }
  return machine;
}

Hosts::Hosts(const CommandLine &line) : agreed(detectMachine(line.compile)) {
  if (std::optional<runtime::Nodes> nodes = runtime::findNodes())
    meetNodes(*nodes, line);
  else if (std::optional<runtime::Launch> launch = runtime::findLaunch())
    meetRanks(*launch, line);
  if (!cluster)
    return;

  warns = cluster->placement().rank == 0; // all read the same inputs
  agreed.common = agreeOn(
      line.compile.hardware ? Hardware() : agreed.hardware(chooseTarget(line.compile, agreed)));
}

void Hosts::meetRanks(const runtime::Launch &launch, const CommandLine &line) {
  if (line.compile.worldSize.value_or(launch.worldSize) != launch.worldSize)
    fail("'--world_size' is {}, but the launcher's world size ({}) is {}; leave the flag out",
         *line.compile.worldSize, launch.sizeVariable, launch.worldSize);
  if (launch.worldSize == 1)
    return;
  cluster.emplace(launch, runtime::Identity(line.runWords), line.run);

  // The launcher may have shown this process only its own share of the host.
  int ranksPerHost = cluster->placement().ranksPerHost;
  agreed.ranksPerNode = ranksPerHost;
  agreed.cores = cluster->machineCores();
  if (agreed.gpus == 1)
    agreed.gpus = ranksPerHost;
}

void Hosts::meetNodes(const runtime::Nodes &nodes, const CommandLine &line) {
  int64_t perNode = ranksOfEach(nodes, line.compile, agreed), world = nodes.count * perNode;
  if (line.compile.worldSize.value_or(world) != world)
    fail("'--world_size' is {}, but NNODES and NPROC_PER_NODE make {} ranks; leave the flag out",
         *line.compile.worldSize, world);
  if (nodes.count == 1)
    return;
  if (line.compile.ranksPerNode.value_or(perNode) != perNode)
    fail("'--ranks_per_node' is {}, but NPROC_PER_NODE is {}; leave the flag out",
         *line.compile.ranksPerNode, perNode);

  // One process speaks for each node here. The binary starts the node's ranks.
  cluster.emplace(nodes.launchOf(0, /*perNode=*/1), runtime::Identity(line.runWords), line.run);
  std::vector<std::string> counts = cluster->allGather(std::to_string(perNode));
  for (size_t node = 0; node < counts.size(); ++node)
    if (counts[node] != counts[0])
      fail("node {} would start {} ranks, and node 0 {}; set NPROC_PER_NODE to the same on all",
           node, counts[node], counts[0]);
}

Hardware Hosts::agreeOn(Hardware own) {
  struct Figures {
    int64_t devices, architecture, deviceBytes, hostBytes, reserveBytes;
    Rates rates;
  };
  using Description = runtime::Note<Figures>;
  Description offer{
      {own.devices, own.architecture, own.deviceBytes, own.hostBytes, own.reserveBytes, own.rates},
      own.name};
  std::vector<std::string> offers = cluster->allGather(offer.encode());
  Description first = Description::decode(offers.front());
  own.name = first.text;
  own.devices = first.fields.devices;
  own.architecture = first.fields.architecture;
  own.reserveBytes = first.fields.reserveBytes;
  own.rates = first.fields.rates;
  for (const std::string &message : offers) {
    Figures other = Description::decode(message).fields;
    own.deviceBytes = std::min(own.deviceBytes, other.deviceBytes);
    own.hostBytes = std::min(own.hostBytes, other.hostBytes);
    if (other.architecture != own.architecture)
      own.architecture = 0; // only what all GPUs take
  }
  return own;
}

void Hosts::ifLaunched(const std::function<void()> &step) {
  if (!cluster)
    return;
  step();
  cluster->barrier();
}

} // namespace zerocc
