// The CUDA target's `createBackend`. The r-th rank of a host runs on visible GPU r, modulo their
// number.

#include "runtime/base/Environment.h"
#include "runtime/cuda/Communicator.h"
#include "runtime/cuda/Machine.h"
#include "runtime/cuda/NcclSettings.h"

#include <cstdlib>

namespace zerocc::runtime {
namespace {

/// NCCL takes a neighbour's GPU to be within reach even if it is hidden. It is if only
/// CUDA_VISIBLE_DEVICES hides it, but not if Slurm denies the device, and nothing tells which.
std::string adviceOnFailure(int gpus, int ranksHere) {
  if (gpus > 1 || ranksHere == 1 || environment("SLURM_PROCID").empty())
    return "";
  return "Slurm shows this rank one GPU, and may deny it its neighbours', so give srun "
         "--gpus-per-node instead of --gpus-per-task, or add --gres-flags=allow-task-sharing";
}

/// Constructing it makes no CUDA call: a forked child cannot use its parent's driver.
class CudaBackend final : public Backend {
public:
  CudaBackend(const plan::Plan &plan, const BackendOptions &options)
      : plan(plan), options(options) {
    // NCCL's bootstrap would listen on the first real interface, or where a site's profile says.
    if (!options.placement || options.placement->isOnOneMachine)
      setenv("NCCL_SOCKET_IFNAME", "=lo", /*replace=*/1);
    unsetenv("NCCL_COMM_ID"); // the id comes through the host channel
    cuda::limitTransferBuffers(plan, ranksOnThisHost());
  }

  void checkMachine() const override {
    if (options.placement)
      cuda::checkMachine(plan, *options.placement, options.shareGpus);
    else
      cuda::checkMachine(plan, options.shareGpus);
  }

  RankResources openRank(int rank, HostChannel &channel) override {
    int ranks = static_cast<int>(plan.world_size()), gpus = cuda::countGpus();
    int ranksHere = ranksOnThisHost();
    bool isShared = ranksHere > gpus && (options.shareGpus || !options.placement);
    if (isShared)
      cuda::poseAsOwnHost(rank);

    auto device = std::make_unique<cuda::CudaDevice>(
        plan, rank % ranksHere % gpus, options.timeoutSeconds, options.threads, options.cudaGraphs);
    cuda::NcclOptions nccl{.registers = !isShared,
                           .advice = isShared ? "" : adviceOnFailure(gpus, ranksHere)};
    auto communicator =
        std::make_unique<cuda::NcclCommunicator>(*device, ranks, rank, channel, std::move(nccl));
    return {std::move(device), std::move(communicator)};
  }

private:
  int ranksOnThisHost() const {
    return options.placement ? options.placement->ranksPerHost
                             : static_cast<int>(plan.world_size());
  }

  const plan::Plan &plan;
  BackendOptions options;
};

} // namespace

std::unique_ptr<Backend> createBackend(const plan::Plan &plan, const BackendOptions &options) {
  return std::make_unique<CudaBackend>(plan, options);
}

} // namespace zerocc::runtime
