// How bytes pass between the ranks of different hosts: over a TCP connection for each pair.

#ifndef ZEROCC_RUNTIME_CPU_NETWORK_H
#define ZEROCC_RUNTIME_CPU_NETWORK_H

#include "runtime/Backend.h"
#include "runtime/launch/Connection.h"

#include <deque>
#include <map>

namespace zerocc::runtime::cpu {

class Network {
public:
  /// Connects to all other ranks, which do the same.
  Network(HostChannel &channel, const Placement &placement, int worldSize, double timeoutSeconds);

  /// These only note a message. Those between two ranks pair up in order.
  void send(int peer, const void *data, size_t bytes);
  void receive(int peer, void *data, size_t bytes);
  /// Moves all messages that were noted.
  void exchange();

private:
  /// What is left of the messages to and from one peer.
  struct Traffic {
    std::deque<std::span<const std::byte>> leaving;
    std::deque<std::span<std::byte>> arriving;
  };

  /// Moves what can move without waiting. Returns whether anything did.
  bool advance(int peer, Traffic &traffic);

  std::vector<Descriptor> sockets; // by rank
  std::map<int, Traffic> pending;  // by rank, of those that have any
  double timeoutSeconds;
};

} // namespace zerocc::runtime::cpu

#endif // ZEROCC_RUNTIME_CPU_NETWORK_H
