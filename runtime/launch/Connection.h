// Sockets that never block, for what the processes of a job tell each other outside a step.

#ifndef ZEROCC_RUNTIME_LAUNCH_CONNECTION_H
#define ZEROCC_RUNTIME_LAUNCH_CONNECTION_H

#include "runtime/base/Error.h"

#include <chrono>
#include <cstring>
#include <optional>
#include <poll.h>
#include <string>
#include <unistd.h>
#include <utility>
#include <vector>

namespace zerocc::runtime {

/// An owned file descriptor, or -1.
class Descriptor {
public:
  explicit Descriptor(int number = -1) : number(number) {}
  Descriptor(Descriptor &&other) noexcept : number(std::exchange(other.number, -1)) {}
  Descriptor &operator=(Descriptor other) noexcept {
    std::swap(number, other.number);
    return *this;
  }
  ~Descriptor() {
    if (number >= 0)
      close(number);
  }

  int get() const { return number; }
  explicit operator bool() const { return number >= 0; }

private:
  int number;
};

/// A stream of bytes, or of messages that each start with their length.
class Connection {
public:
  static constexpr size_t kMostBytes = size_t{1} << 30;

  explicit Connection(Descriptor socket = Descriptor()) : socket(std::move(socket)) {}

  /// What cannot leave now leaves during a later call.
  void write(std::string_view bytes);
  void send(std::string_view message);
  /// Returns whether nothing is left to write.
  bool flush();

  /// None until that much has arrived.
  std::optional<std::string> read(size_t bytes);
  /// A message longer than `mostBytes` closes the connection.
  std::optional<std::string> receive(size_t mostBytes = kMostBytes);
  /// Waits for a message. It is empty if none comes within `seconds`.
  std::string await(double seconds, size_t mostBytes = kMostBytes);

  /// Gives up the socket. Nothing has been read from it beyond the last message.
  Descriptor release() { return std::move(socket); }

  /// As far as reading has found out.
  bool isClosed() const { return !socket; }
  pollfd interest() const;
  /// This end's IP address.
  std::string localAddress() const;

private:
  bool fill(size_t bytes);

  Descriptor socket;
  std::string incoming, outgoing;
};

/// A TCP port, or with port 0 a socket called `host` that only this user on this machine reaches.
struct Endpoint {
  std::string host;
  int port = 0;

  /// Closed if nobody listens there; `whyNot` then has the reason.
  Connection connect(std::string &whyNot) const;
};

class Listener {
public:
  /// These give none if another process is there already. Port 0 takes a free one.
  static std::optional<Listener> onThisMachine(const std::string &name);
  static std::optional<Listener> onAllInterfaces(int port);
  /// At a free port of one IP address.
  static Listener atAddress(const std::string &address);

  /// 0 for a socket that only this machine reaches.
  int port() const;
  pollfd interest() const { return {socket.get(), POLLIN, 0}; }
  /// None if nobody is waiting.
  std::optional<Connection> accept();

private:
  explicit Listener(Descriptor socket) : socket(std::move(socket)) {}

  Descriptor socket;
};

/// Measures waiting in naps, so that a job that was suspended as a whole does not time out.
class Naps {
public:
  explicit Naps(double longest = 0.25) : longest(longest) {}

  /// Sleeps until a descriptor is ready. Returns the seconds since the last nap ended.
  double until(std::vector<pollfd> interests);
  double total() const { return seconds; }

private:
  double longest, seconds = 0;
  std::chrono::steady_clock::time_point last = std::chrono::steady_clock::now();
};

/// A message of plain fields and a text. All processes of a job have one byte order.
template <typename Fields>
struct Note {
  Fields fields{};
  std::string text{};

  std::string encode() const {
    static_assert(std::is_trivially_copyable_v<Fields>);
    return std::string(reinterpret_cast<const char *>(&fields), sizeof fields) + text;
  }

  static Note decode(std::string_view message) {
    if (message.size() < sizeof(Fields))
      fail("another rank sent a broken message; run the same zerocc on all hosts");
    Note note{.text = std::string(message.substr(sizeof(Fields)))};
    message.copy(reinterpret_cast<char *>(&note.fields), sizeof(Fields));
    return note;
  }

  bool operator==(const Note &) const = default;
};

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_LAUNCH_CONNECTION_H
