// Listens, connects and accepts over TCP and Unix sockets.

#include "runtime/launch/Connection.h"

#include <memory>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/un.h>

namespace zerocc::runtime {
namespace {

constexpr int kSocketFlags = SOCK_NONBLOCK | SOCK_CLOEXEC;
constexpr int kConnectMilliseconds = 3000;

struct Address {
  sockaddr_storage storage{};
  socklen_t bytes = sizeof storage;

  template <typename Family = sockaddr>
  Family *as() {
    return reinterpret_cast<Family *>(&storage);
  }
};

Address ownAddress(const Descriptor &socket) {
  Address address;
  getsockname(socket.get(), address.as(), &address.bytes);
  return address;
}

/// In the abstract namespace, where a name goes with its socket and leaves no file.
Address unixAddress(const std::string &name) {
  Address address;
  auto *local = address.as<sockaddr_un>();
  local->sun_family = AF_UNIX;
  address.bytes = offsetof(sockaddr_un, sun_path) + 1 +
                  name.copy(local->sun_path + 1, sizeof local->sun_path - 1);
  return address;
}

void setOption(const Descriptor &socket, int level, int name, int value) {
  setsockopt(socket.get(), level, name, &value, sizeof value);
}

/// An abstract name has no permissions, so both ends look at who the other is.
Connection adopt(Descriptor socket) {
  if (ownAddress(socket).storage.ss_family != AF_UNIX) {
    setOption(socket, IPPROTO_TCP, TCP_NODELAY, 1);
    return Connection(std::move(socket));
  }
  ucred peer{};
  socklen_t bytes = sizeof peer;
  bool isOwn = getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &bytes) == 0 &&
               peer.uid == geteuid();
  return isOwn ? Connection(std::move(socket)) : Connection();
}

Connection connectTo(const sockaddr *address, socklen_t bytes, std::string &whyNot) {
  Descriptor socket(::socket(address->sa_family, SOCK_STREAM | kSocketFlags, 0));
  int error = socket && connect(socket.get(), address, bytes) == 0 ? 0 : errno;
  if (error == EINPROGRESS) {
    pollfd done{socket.get(), POLLOUT, 0};
    socklen_t size = sizeof error;
    error = ETIMEDOUT;
    if (poll(&done, 1, kConnectMilliseconds) > 0)
      getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &error, &size);
  }
  if (error == 0)
    return adopt(std::move(socket));
  whyNot = std::strerror(error);
  return Connection();
}

bool startListening(const Descriptor &socket, Address address) {
  if (socket && bind(socket.get(), address.as(), address.bytes) == 0 &&
      listen(socket.get(), SOMAXCONN) == 0)
    return true;
  if (errno != EADDRINUSE)
    fail("cannot listen for the other ranks: {}; check MASTER_PORT and `ulimit -n`",
         std::strerror(errno));
  return false;
}

} // namespace

void Connection::write(std::string_view bytes) {
  outgoing += bytes;
  flush();
}

void Connection::send(std::string_view message) {
  uint64_t length = message.size();
  outgoing.append(reinterpret_cast<const char *>(&length), sizeof length);
  write(message);
}

bool Connection::flush() {
  while (!outgoing.empty()) {
    ssize_t sent = ::send(socket.get(), outgoing.data(), outgoing.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno == EAGAIN)
      return false;
    // After an error the socket stays open, since the peer's last words may still be unread.
    outgoing.erase(0, sent < 0 ? outgoing.size() : sent);
  }
  return true;
}

bool Connection::fill(size_t bytes) {
  flush();
  while (socket && incoming.size() < bytes) {
    char buffer[1 << 16];
    ssize_t got = recv(socket.get(), buffer, std::min(sizeof buffer, bytes - incoming.size()), 0);
    if (got > 0)
      incoming.append(buffer, got);
    else if (got < 0 && errno == EAGAIN)
      break;
    else
      socket = Descriptor();
  }
  return incoming.size() >= bytes;
}

std::optional<std::string> Connection::read(size_t bytes) {
  if (!fill(bytes))
    return std::nullopt;
  return std::exchange(incoming, {});
}

std::optional<std::string> Connection::receive(size_t mostBytes) {
  uint64_t length = 0;
  if (!fill(sizeof length))
    return std::nullopt;
  std::memcpy(&length, incoming.data(), sizeof length);
  if (length > mostBytes) {
    socket = Descriptor();
    return std::nullopt;
  }
  std::optional<std::string> message = read(sizeof length + length);
  if (message)
    message->erase(0, sizeof length);
  return message;
}

std::string Connection::await(double seconds, size_t mostBytes) {
  for (Naps naps; naps.total() < seconds; naps.until({interest()}))
    if (std::optional<std::string> message = receive(mostBytes); message || isClosed())
      return message.value_or("");
  return "";
}

pollfd Connection::interest() const {
  return {socket.get(), static_cast<short>(outgoing.empty() ? POLLIN : POLLIN | POLLOUT), 0};
}

std::string Connection::localAddress() const {
  Address address = ownAddress(socket);
  char host[NI_MAXHOST] = {};
  getnameinfo(address.as(), address.bytes, host, sizeof host, nullptr, 0, NI_NUMERICHOST);
  // That is how a listener for both families sees IPv4.
  std::string_view text = host, mapped = "::ffff:";
  return std::string(text.starts_with(mapped) ? text.substr(mapped.size()) : text);
}

Connection Endpoint::connect(std::string &whyNot) const {
  if (port == 0) {
    Address address = unixAddress(host);
    return connectTo(address.as(), address.bytes, whyNot);
  }
  addrinfo wanted{.ai_socktype = SOCK_STREAM}, *found = nullptr;
  if (int error = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &wanted, &found)) {
    whyNot = gai_strerror(error);
    return Connection();
  }
  std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(found, freeaddrinfo);
  Connection connection;
  for (; found && connection.isClosed(); found = found->ai_next)
    connection = connectTo(found->ai_addr, found->ai_addrlen, whyNot);
  return connection;
}

std::optional<Listener> Listener::onThisMachine(const std::string &name) {
  Descriptor socket(::socket(AF_UNIX, SOCK_STREAM | kSocketFlags, 0));
  if (!startListening(socket, unixAddress(name)))
    return std::nullopt;
  return Listener(std::move(socket));
}

std::optional<Listener> Listener::onAllInterfaces(int port) {
  // Both families keep the port in the same place, and write "any address" as zeros.
  Address address;
  address.as<sockaddr_in>()->sin_port = htons(port);
  Descriptor socket(::socket(AF_INET6, SOCK_STREAM | kSocketFlags, 0));
  address.storage.ss_family = socket ? AF_INET6 : AF_INET;
  if (socket)
    setOption(socket, IPPROTO_IPV6, IPV6_V6ONLY, 0);
  else
    socket = Descriptor(::socket(AF_INET, SOCK_STREAM | kSocketFlags, 0));
  setOption(socket, SOL_SOCKET, SO_REUSEADDR, 1);
  if (!startListening(socket, address))
    return std::nullopt;
  return Listener(std::move(socket));
}

Listener Listener::atAddress(const std::string &address) {
  addrinfo wanted{.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM}, *found = nullptr;
  if (int error = getaddrinfo(address.c_str(), "0", &wanted, &found))
    fail("cannot listen at '{}': {}", address, gai_strerror(error));
  Address own{.bytes = found->ai_addrlen};
  std::memcpy(&own.storage, found->ai_addr, own.bytes);
  freeaddrinfo(found);

  Descriptor socket(::socket(own.storage.ss_family, SOCK_STREAM | kSocketFlags, 0));
  if (!startListening(socket, own))
    fail("cannot listen at {}: no port is free; check what else runs on this host", address);
  return Listener(std::move(socket));
}

int Listener::port() const {
  Address address = ownAddress(socket);
  return address.storage.ss_family == AF_UNIX ? 0 : ntohs(address.as<sockaddr_in>()->sin_port);
}

std::optional<Connection> Listener::accept() {
  Descriptor accepted(accept4(socket.get(), nullptr, nullptr, kSocketFlags));
  if (accepted)
    return adopt(std::move(accepted));
  if (errno == EMFILE || errno == ENFILE)
    fail("cannot take a connection from every rank: {}; raise `ulimit -n`", std::strerror(errno));
  return std::nullopt;
}

double Naps::until(std::vector<pollfd> interests) {
  poll(interests.data(), interests.size(), std::max(static_cast<int>(longest * 1e3), 1));
  auto before = std::exchange(last, std::chrono::steady_clock::now());
  double lap = std::min(std::chrono::duration<double>(last - before).count(), 2 * longest);
  seconds += lap;
  return lap;
}

} // namespace zerocc::runtime
