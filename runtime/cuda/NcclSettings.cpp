// Adjusts NCCL's settings for a plan, such as the size of its transfer buffers.

#include "runtime/cuda/NcclSettings.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <set>

namespace zerocc::runtime::cuda {
namespace {

/// In each communicator that sends and receives, NCCL gives each peer on the host some channels,
/// and each channel its buffers. Over NVLink it would take 32 channels: 2.6 GiB for seven peers.
constexpr uint64_t kChannelBytes = uint64_t{12} << 20, kMostChannels = 8;
constexpr uint64_t kTransferBufferBytes = uint64_t{768} << 20;

/// The stride and the size of each group in which the plan sends and receives.
std::set<std::pair<uint32_t, uint32_t>> transferGroups(const plan::Plan &plan) {
  std::set<std::pair<uint32_t, uint32_t>> groups;
  auto add = [&](const plan::Op &op) {
    const plan::Collective *collective = op.command_as_Collective();
    if (collective && collective->kind() == plan::CollectiveKind::AllToAll) {
      plan::Group group = plan::groupOrAlone(collective->group());
      groups.emplace(group.stride(), group.size());
    } else if (op.command_as_Exchange()) {
      groups.emplace(1, plan.world_size());
    }
  };

  for (const plan::Entry *entry : plan::items(plan.entries()))
    for (const plan::Section *section : plan::items(entry->sections()))
      for (const plan::Op *op : plan::items(section->ops()))
        add(*op);
  return groups;
}

} // namespace

void limitTransferBuffers(const plan::Plan &plan, int ranksPerHost) {
  // Peers on other hosts share one set of buffers, so they do not count.
  uint64_t peers = 0;
  for (auto [stride, size] : transferGroups(plan))
    peers += std::min(size, (ranksPerHost + stride - 1) / stride) - 1;

  // NCCL would round any other number up to a power of two.
  uint64_t affordable = kTransferBufferBytes / kChannelBytes / std::max<uint64_t>(peers, 1);
  uint64_t channels = std::clamp<uint64_t>(std::bit_floor(affordable), 1, kMostChannels);
  setenv("NCCL_MAX_P2P_NCHANNELS", std::to_string(channels).c_str(), /*replace=*/0);
}

void poseAsOwnHost(int rank) {
  setenv("NCCL_HOSTID", fmt::format("zerocc-rank-{}", rank).c_str(), /*replace=*/1);
  for (auto [name, value] : {std::pair("NCCL_NET", "Socket"),
                             {"NCCL_MNNVL_ENABLE", "0"},
                             {"NCCL_NVLS_ENABLE", "0"},
                             {"NCCL_RAS_ENABLE", "0"},
                             {"NCCL_MAX_CTAS", "2"}})
    setenv(name, value, /*replace=*/1);
}

} // namespace zerocc::runtime::cuda
