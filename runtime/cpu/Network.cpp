// Sends and receives messages over the ranks' sockets, as each becomes ready.

#include "runtime/cpu/Network.h"

#include "kernels/cpu/Progress.h"
#include "runtime/cpu/Mesh.h"
#include "runtime/launch/Vitals.h"

#include <sys/socket.h>

namespace zerocc::runtime::cpu {
namespace {

/// Takes what a `send` or `recv` moved off the first of `messages`. Returns false if that was
/// nothing, as the socket is not ready.
template <typename Messages>
bool consume(Messages &messages, ssize_t moved, int peer) {
  if (moved < 0 && errno == EAGAIN)
    return false;
  if (moved <= 0)
    throw PeerError(Activity::LostPeer,
                    fmt::format("the connection to rank {} failed: {}; check the network", peer,
                                moved == 0 ? "it was closed" : std::strerror(errno)));

  messages.front() = messages.front().subspan(moved);
  if (messages.front().empty())
    messages.pop_front();
  return true;
}

} // namespace

Network::Network(HostChannel &channel, const Placement &placement, int worldSize,
                 double timeoutSeconds)
    : sockets(connectMesh(channel, placement, worldSize, timeoutSeconds)),
      timeoutSeconds(timeoutSeconds) {}

void Network::send(int peer, const void *data, size_t bytes) {
  if (bytes > 0)
    pending[peer].leaving.emplace_back(static_cast<const std::byte *>(data), bytes);
}

void Network::receive(int peer, void *data, size_t bytes) {
  if (bytes > 0)
    pending[peer].arriving.emplace_back(static_cast<std::byte *>(data), bytes);
}

bool Network::advance(int peer, Traffic &traffic) {
  int socket = sockets[peer].get();
  bool hasMoved = false;
  if (!traffic.leaving.empty()) {
    std::span<const std::byte> next = traffic.leaving.front();
    ssize_t sent = ::send(socket, next.data(), next.size(), MSG_NOSIGNAL);
    hasMoved |= consume(traffic.leaving, sent, peer);
  }
  if (!traffic.arriving.empty()) {
    std::span<std::byte> next = traffic.arriving.front();
    hasMoved |= consume(traffic.arriving, recv(socket, next.data(), next.size(), 0), peer);
  }
  return hasMoved;
}

void Network::exchange() {
  Waiting waiting;
  Naps naps;
  Stall stall;
  while (!pending.empty()) {
    bool hasMoved = false;
    for (auto &[peer, traffic] : pending)
      hasMoved |= advance(peer, traffic);
    std::erase_if(pending, [](const auto &entry) {
      return entry.second.leaving.empty() && entry.second.arriving.empty();
    });
    if (hasMoved) {
      kernels::cpu::noteProgress();
      naps = Naps();
      stall = Stall();
      continue;
    }

    if (stall.seconds() > timeoutSeconds)
      throw silenceOf(fmt::format("rank {}", pending.begin()->first), timeoutSeconds);
    std::vector<pollfd> interests;
    for (const auto &[peer, traffic] : pending) {
      int events =
          (traffic.leaving.empty() ? 0 : POLLOUT) | (traffic.arriving.empty() ? 0 : POLLIN);
      interests.push_back({sockets[peer].get(), static_cast<short>(events), 0});
    }
    stall.add(naps.until(std::move(interests)));
  }
}

} // namespace zerocc::runtime::cpu
