// How the two ends of a new connection prove to each other that they have the same key.
//
//   host  -> guest   a random challenge, and a label that says which key is meant
//   guest -> host    a challenge of its own, and an HMAC of both
//   host  -> guest   another HMAC of both
//   guest -> host    its request
//
// The key never travels, a proof is good for one connection, and neither end says anything of the
// job before the other has proved itself. What follows is not encrypted.

#ifndef ZEROCC_RUNTIME_LAUNCH_HANDSHAKE_H
#define ZEROCC_RUNTIME_LAUNCH_HANDSHAKE_H

#include "runtime/launch/Connection.h"

#include <deque>
#include <functional>

namespace zerocc::runtime {

constexpr size_t kKeyBytes = 32;

/// Bytes that nobody can guess.
std::string randomBytes(size_t count);

/// A connection whose other end has proved itself, and what it then said.
struct Guest {
  Connection connection;
  std::string request;
};

/// The host's side. No caller can hold up another, whatever it sends or withholds.
class Doorkeeper {
public:
  /// It leaves room for `expected` guests to call at once.
  Doorkeeper(Listener listener, std::string key, std::string label, size_t expected);

  /// Takes one nap, and returns the guests that have got through since the last call.
  std::vector<Guest> admit(Naps &naps);

private:
  struct Stranger {
    Connection connection;
    std::string challenge;
  };

  void challengeNewcomers();
  void checkProof(Stranger &stranger);

  Listener listener;
  std::string key, label;
  size_t mostStrangers;
  std::deque<Stranger> strangers; // the oldest first
  std::vector<Connection> proven; // whose requests have yet to come
};

/// Gives the key that a label stands for, or none if that host is not the one that is sought.
using KeyFinder = std::function<std::optional<std::string>(std::string_view label)>;

/// The guest's side, up to its request. Unless the host proves itself, the connection is closed and
/// `whyNot` has the reason. Each answer may take `seconds`.
Connection knock(const Endpoint &host, const KeyFinder &findKey, double seconds,
                 std::string &whyNot);

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_LAUNCH_HANDSHAKE_H
