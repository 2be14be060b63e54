// The host channel of ranks that are forked on one machine.

#ifndef ZEROCC_RUNTIME_LAUNCH_LOCALCHANNEL_H
#define ZEROCC_RUNTIME_LAUNCH_LOCALCHANNEL_H

#include "runtime/Backend.h"
#include "runtime/launch/SharedMemory.h"

#include <array>

namespace zerocc::runtime {

/// The host channel between the ranks of one machine. It is made before they are forked, and each
/// then joins its own copy.
class LocalChannel final : public HostChannel {
public:
  LocalChannel(int worldSize, double timeoutSeconds)
      : worldSize(worldSize), timeoutSeconds(timeoutSeconds), arrivals(worldSize), message(1) {}

  void join(int ownRank) { rank = ownRank; }

  void barrier() override;
  void broadcast(std::span<std::byte> bytes, int root) override;
  std::vector<std::string> allGather(std::string_view own) override;

private:
  int worldSize, rank = 0;
  double timeoutSeconds;
  uint32_t barriers = 0;
  SharedArray<Counter> arrivals;
  SharedArray<std::array<std::byte, 4096>> message;
};

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_LAUNCH_LOCALCHANNEL_H
