// Chooses the address that a rank listens on, and connects it to its peers.

#include "runtime/cpu/Mesh.h"

#include "runtime/base/Environment.h"
#include "runtime/launch/Handshake.h"
#include "runtime/launch/Vitals.h"

#include <ifaddrs.h>
#include <netdb.h>

namespace zerocc::runtime::cpu {
namespace {

/// PyTorch's name for the interface that CPU ranks use, which clusters set in their profiles.
constexpr const char *kInterfaceVariable = "GLOO_SOCKET_IFNAME";
constexpr double kRetrySeconds = 0.05;

/// Where a rank listens: the port, with the address as the text.
using Door = Note<int32_t>;

std::string addressOfInterface(const std::string &name) {
  ifaddrs *all = nullptr;
  getifaddrs(&all);
  std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> owner(all, freeifaddrs);

  // getnameinfo fails for an address that is not of IP.
  char address[NI_MAXHOST];
  for (const ifaddrs *entry = all; entry; entry = entry->ifa_next)
    if (entry->ifa_name == name && entry->ifa_addr &&
        getnameinfo(entry->ifa_addr, sizeof(sockaddr_in6), address, sizeof address, nullptr, 0,
                    NI_NUMERICHOST) == 0)
      return address;
  fail("{} is '{}', and no such interface has an address here; name the one that reaches the other "
       "hosts, or unset it",
       kInterfaceVariable, name);
}

std::string ownAddress(const Placement &placement) {
  std::string interface = environment(kInterfaceVariable);
  return placement.isOnOneMachine || interface.empty() ? placement.address
                                                       : addressOfInterface(interface);
}

Connection call(int peer, const Door &door, const std::string &key, double timeoutSeconds) {
  auto findKey = [&](std::string_view) { return key; };
  auto end = std::chrono::steady_clock::now() + std::chrono::duration<double>(timeoutSeconds);
  std::string whyNot;
  do {
    Connection connection = knock({door.text, door.fields}, findKey, timeoutSeconds, whyNot);
    if (!connection.isClosed())
      return connection;
    Naps(kRetrySeconds).until({});
  } while (std::chrono::steady_clock::now() < end);

  throw PeerError(Activity::LostPeer,
                  fmt::format("cannot reach rank {} at {}:{}: {}; check the network, and {}", peer,
                              door.text, door.fields, whyNot, kInterfaceVariable));
}

} // namespace

std::vector<Descriptor> connectMesh(HostChannel &channel, const Placement &placement, int worldSize,
                                    double timeoutSeconds) {
  int rank = placement.rank;
  std::string key = channel.allGather(rank == 0 ? randomBytes(kKeyBytes) : "").front();
  std::string address = ownAddress(placement);
  Listener listener = Listener::atAddress(address);
  std::vector<std::string> doors = channel.allGather(Door{listener.port(), address}.encode());

  // A rank calls those below it, and then lets in those above. So no two wait for each other.
  Waiting waiting;
  std::vector<Descriptor> sockets(worldSize);
  for (int peer = 0; peer < rank; ++peer) {
    Connection connection = call(peer, Door::decode(doors[peer]), key, timeoutSeconds);
    connection.send(Note<int32_t>{rank}.encode());
    sockets[peer] = connection.release();
  }

  Doorkeeper doorkeeper(std::move(listener), key, /*label=*/"", worldSize);
  Naps naps;
  for (int peer = rank + 1; peer < worldSize; ++peer) {
    while (!sockets[peer]) {
      if (naps.total() > timeoutSeconds)
        throw silenceOf(fmt::format("rank {}", peer), timeoutSeconds);
      for (Guest &guest : doorkeeper.admit(naps))
        sockets.at(Note<int32_t>::decode(guest.request).fields) = guest.connection.release();
    }
  }
  return sockets;
}

} // namespace zerocc::runtime::cpu
