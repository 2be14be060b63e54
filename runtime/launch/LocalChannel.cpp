// Barriers, broadcasts and gathers between forked ranks.

#include "runtime/launch/LocalChannel.h"

#include <algorithm>

namespace zerocc::runtime {

void LocalChannel::barrier() {
  arrivals[rank].raiseTo(++barriers);
  for (int peer = 0; peer < worldSize; ++peer)
    arrivals[peer].await(barriers, peer, timeoutSeconds);
}

void LocalChannel::broadcast(std::span<std::byte> bytes, int root) {
  while (!bytes.empty()) {
    std::span<std::byte> part = bytes.first(std::min(bytes.size(), message[0].size()));
    if (rank == root)
      std::ranges::copy(part, message[0].begin());
    barrier();
    std::copy_n(message[0].begin(), part.size(), part.begin());
    barrier();
    bytes = bytes.subspan(part.size());
  }
}

std::vector<std::string> LocalChannel::allGather(std::string_view own) {
  std::vector<std::string> all(worldSize);
  all[rank] = own;
  for (int root = 0; root < worldSize; ++root) {
    size_t length = own.size();
    broadcast(std::as_writable_bytes(std::span(&length, 1)), root);
    all[root].resize(length);
    broadcast(std::as_writable_bytes(std::span(all[root])), root);
  }
  return all;
}

} // namespace zerocc::runtime
