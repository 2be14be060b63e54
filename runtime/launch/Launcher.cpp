// Reads ranks, nodes and rank 0's address from a launcher's environment variables.

#include "runtime/launch/Launcher.h"

#include "runtime/base/Environment.h"
#include "runtime/base/Error.h"

#include <algorithm>
#include <charconv>

namespace zerocc::runtime {
namespace {

constexpr int kMostRanks = 1 << 16, kMostPort = 65535;
/// PyTorch's default, and the start of a range below the ports that Linux hands out.
constexpr int kDefaultPort = 29500, kSlurmPorts = 3000;

bool isSet(const char *name) { return !environment(name).empty(); }

std::optional<int> number(const char *name, int least, int most) {
  std::string text = environment(name);
  if (text.empty())
    return std::nullopt;
  int value = 0;
  auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || *end || value < least || value > most)
    fail("'{}' is '{}' in the environment; set it to a number from {} to {}, or unset it", name,
         text, least, most);
  return value;
}

/// Knows only where rank 0 is.
Launch readMaster() {
  return {.address = environment("MASTER_ADDR"),
          .port = number("MASTER_PORT", 1, kMostPort).value_or(kDefaultPort)};
}

Launch read(const char *rank, const char *size, const char *localSize) {
  Launch launch = readMaster();
  launch.sizeVariable = size;
  launch.worldSize = number(size, 1, kMostRanks).value_or(1);
  launch.rank = number(rank, 0, launch.worldSize - 1);
  if (localSize)
    launch.localSize = number(localSize, 1, launch.worldSize);
  return launch;
}

/// Also deepspeed's launcher, and a script that sets these variables by hand.
Launch fromTorchrun() {
  bool isDeepSpeed = isSet("LOCAL_SIZE") && !isSet("LOCAL_WORLD_SIZE");
  Launch launch = read("RANK", "WORLD_SIZE", isDeepSpeed ? "LOCAL_SIZE" : "LOCAL_WORLD_SIZE");
  launch.portHasStore = environment("TORCHELASTIC_USE_AGENT_STORE") == "True";
  launch.isJobUnique = !isDeepSpeed; // it gives every job the same port, and holds none
  return launch;
}

/// "gpu[07-09,12],cpu1" starts with gpu07, and "r[1-2]n[3-4]" with r1n3.
std::string firstHost(std::string_view list) {
  std::string host;
  bool inBrackets = false, pastFirst = false;
  for (char character : list) {
    if (character == '[' || character == ']') {
      inBrackets = character == '[';
      pastFirst = false;
    } else if (character == ',' && !inBrackets) {
      break;
    } else if (inBrackets && (character == ',' || character == '-')) {
      pastFirst = true;
    } else if (!pastFirst) {
      host += character;
    }
  }
  return host;
}

Launch fromSlurm() {
  const char *size = isSet("SLURM_STEP_NUM_TASKS") ? "SLURM_STEP_NUM_TASKS" : "SLURM_NTASKS";
  Launch launch = read("SLURM_PROCID", size, nullptr);
  std::string hosts = environment("SLURM_STEP_NODELIST"), first = firstHost(hosts);
  auto leadingNumber = [](const char *name) {
    return std::strtoul(environment(name).c_str(), nullptr, 10);
  };
  if (auto tasks = leadingNumber("SLURM_STEP_TASKS_PER_NODE")) // as in "8(x4)"
    launch.localSize = static_cast<int>(std::min<uint64_t>(tasks, launch.worldSize));
  else if (!hosts.empty() && hosts == first)
    launch.localSize = launch.worldSize;

  if (launch.address.empty())
    launch.address = first;
  uint64_t job = leadingNumber("SLURM_JOB_ID"), step = leadingNumber("SLURM_STEP_ID");
  if (!isSet("MASTER_PORT"))
    launch.port += static_cast<int>((job * 17 + step) % kSlurmPorts);
  launch.job = fmt::format("{}.{}", job, step);
  return launch;
}

/// An sbatch script has SLURM_PROCID and SLURM_NTASKS too, though it runs only once. A container
/// may have been given no more than those, and where rank 0 is.
bool isSlurmTask() {
  if (!isSet("SLURM_PROCID"))
    return false;
  if (isSet("SLURM_STEP_NUM_TASKS") || isSet("SLURM_STEP_NODELIST") || isSet("SLURM_STEP_ID"))
    return true;
  bool isScript =
      environment("ENVIRONMENT") == "BATCH" || (isSet("SLURM_JOB_ID") && !isSet("MASTER_ADDR"));
  return isSet("SLURM_NTASKS") && (environment("SLURM_PROCID") != "0" || !isScript);
}

/// The innermost launcher comes first: torchrun and mpirun may themselves run under srun.
std::optional<Launch> fromAnyLauncher() {
  if (isSet("RANK") && isSet("WORLD_SIZE"))
    return fromTorchrun();
  if (isSet("OMPI_COMM_WORLD_RANK") && isSet("OMPI_COMM_WORLD_SIZE")) {
    Launch launch =
        read("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE");
    launch.job = environment("PMIX_NAMESPACE");
    return launch;
  }
  bool inStep = isSlurmTask();
  if (isSet("PMI_RANK") && isSet("PMI_SIZE") && (isSet("MPI_LOCALNRANKS") || !inStep)) {
    Launch launch = read("PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS");
    launch.isJobUnique = false;
    return launch;
  }
  if (inStep)
    return fromSlurm();
  return isSet("WORLD_SIZE") ? std::optional(fromTorchrun()) : std::nullopt;
}

/// A shell in a Slurm step or a container has a launcher's variables, with nobody asking for one
/// rank.
std::optional<Launch> findLauncher() {
  std::optional<Launch> launch = fromAnyLauncher();
  if (!launch || launch->worldSize > 1)
    return launch;
  bool isAskedFor = launch->sizeVariable == "WORLD_SIZE"
                        ? isSet("LOCAL_RANK")
                        : !launch->sizeVariable.starts_with("SLURM");
  return isAskedFor ? launch : std::nullopt;
}

Launch withOwnPort(Launch launch) {
  launch.job += fmt::format(":{}", launch.port);
  if (std::optional<int> port = number("ZEROCC_PORT", 1, kMostPort)) {
    launch.port = *port;
    launch.portHasStore = false;
  }
  return launch;
}

Nodes readNodes() {
  Nodes nodes{.count = number("NNODES", 1, kMostRanks).value_or(1)};
  nodes.index = number("NODE_RANK", 0, isSet("NNODES") ? nodes.count - 1 : kMostRanks);
  // torchrun's words for a rank on each GPU, which is the default.
  if (std::string text = environment("NPROC_PER_NODE"); text != "auto" && text != "gpu")
    nodes.ranksEach = number("NPROC_PER_NODE", 1, kMostRanks / nodes.count);
  return nodes;
}

/// Whether `launcher` has started one process for each node, and not one for each rank, as
/// `srun --ntasks-per-node 1` and Kubeflow do.
bool standsForNodes(const Launch &launcher, const Nodes &nodes) {
  if (!isSet("NNODES")) {
    if (nodes.ranksEach && launcher.localSize && nodes.ranksEach != launcher.localSize)
      fail("NPROC_PER_NODE is {}, but the launcher has started {} on each node; set NNODES too, or "
           "unset NPROC_PER_NODE",
           *nodes.ranksEach, *launcher.localSize);
    return false;
  }
  if (launcher.worldSize == nodes.count)
    return nodes.index || nodes.ranksEach;

  if (nodes.ranksEach && nodes.count * *nodes.ranksEach != launcher.worldSize)
    fail("NNODES is {} and NPROC_PER_NODE is {}, but the launcher's world size ({}) is {}; start "
         "one "
         "process for each node or for each rank, or unset the two",
         nodes.count, *nodes.ranksEach, launcher.sizeVariable, launcher.worldSize);
  return !launcher.rank; // a script has set WORLD_SIZE beside them
}

} // namespace

bool Launch::isOnOneMachine() const {
  return localSize == worldSize || (address.empty() && !localSize) || address == "localhost" ||
         address == "::1" || address.starts_with("127.");
}

std::optional<Launch> findLaunch() {
  std::optional<Launch> launch = findLauncher();
  if (!launch || findNodes())
    return std::nullopt;
  return withOwnPort(*launch);
}

std::optional<Nodes> findNodes() {
  std::optional<Launch> launcher = findLauncher();
  // Scripts often set these variables to fill in torchrun's or deepspeed's own flags.
  if (launcher && launcher->sizeVariable == "WORLD_SIZE" && launcher->rank && isSet("LOCAL_RANK"))
    return std::nullopt;
  Nodes nodes = readNodes();
  if (launcher && !standsForNodes(*launcher, nodes))
    return std::nullopt;

  if (launcher && launcher->rank) {
    if (nodes.index && nodes.index != launcher->rank)
      fail("NODE_RANK is {}, but the launcher started this process as number {} of NNODES; unset "
           "NODE_RANK, or set it on each node",
           *nodes.index, *launcher->rank);
    nodes.index = launcher->rank;
  }
  if (nodes.index >= nodes.count)
    fail(
        "NODE_RANK is {}, but NNODES is not set; set it to the number of nodes, or unset NODE_RANK",
        *nodes.index);
  if (nodes.count == 1 && !nodes.ranksEach)
    return std::nullopt;

  nodes.meeting = withOwnPort(launcher ? *launcher : readMaster());
  return nodes;
}

Launch Nodes::launchOf(int localRank, int perNode) const {
  if (!index)
    fail("NNODES is {}, but NODE_RANK is not set; set it to a number from 0 to {} on each node",
         count, count - 1);
  if (meeting.address.empty())
    fail("NNODES is {}, but MASTER_ADDR is not set; set it on every node to the address of the one "
         "whose NODE_RANK is 0",
         count);

  Launch launch = meeting;
  launch.sizeVariable = "from NNODES and NPROC_PER_NODE";
  launch.worldSize = count * perNode;
  launch.rank = *index * perNode + localRank;
  launch.localSize = perNode;
  return launch;
}

bool isFirstProcess() {
  if (std::optional<Nodes> nodes = findNodes())
    return nodes->index.value_or(0) == 0;
  std::optional<Launch> launch = findLaunch();
  return !launch || launch->rank.value_or(0) == 0;
}

void dropLocalRank(int &argc, char **argv) {
  char **end = std::remove_if(argv + std::min(argc, 1), argv + argc, [](std::string_view word) {
    return word.starts_with("--local_rank=") || word.starts_with("--local-rank=");
  });
  argc = static_cast<int>(end - argv);
  *end = nullptr;
}

} // namespace zerocc::runtime
