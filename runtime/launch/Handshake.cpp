// The challenge by which both ends of a connection prove that they have the job's key.

#include "runtime/launch/Handshake.h"

#include <fmt/format.h>
#include <sodium.h>

namespace zerocc::runtime {
namespace {

/// Opens the host's first message, so that a guest knows another program for what it is.
constexpr std::string_view kOpening = "zerocc handshake 1\n";
constexpr size_t kChallengeBytes = 32, kProofBytes = crypto_auth_hmacsha256_BYTES;
constexpr size_t kMostOpeningBytes = 256, kMostRequestBytes = size_t{1} << 24;
/// Callers that have proved nothing yet, beyond those that are expected.
constexpr size_t kSpareStrangers = 256;

const unsigned char *bytesOf(std::string_view text) {
  return reinterpret_cast<const unsigned char *>(text.data());
}

/// `side` keeps a proof from being handed back to its maker. `port` keeps a stranger who listens at
/// another port from passing it on.
std::string prove(std::string_view key, std::string_view side, int port,
                  std::string_view challenges) {
  std::string message = fmt::format("{} {} {}", side, port, challenges);
  std::string proof(kProofBytes, '\0');

  crypto_auth_hmacsha256_state state;
  crypto_auth_hmacsha256_init(&state, bytesOf(key), key.size());
  crypto_auth_hmacsha256_update(&state, bytesOf(message), message.size());
  crypto_auth_hmacsha256_final(&state, reinterpret_cast<unsigned char *>(proof.data()));
  return proof;
}

/// Takes as long wherever the two differ.
bool isSameProof(std::string_view given, std::string_view expected) {
  return given.size() == expected.size() &&
         sodium_memcmp(given.data(), expected.data(), expected.size()) == 0;
}

} // namespace

std::string randomBytes(size_t count) {
  if (sodium_init() < 0)
    fail("libsodium cannot start; check that /dev/urandom can be read");
  std::string bytes(count, '\0');
  randombytes_buf(bytes.data(), count);
  return bytes;
}

Doorkeeper::Doorkeeper(Listener listener, std::string key, std::string label, size_t expected)
    : listener(std::move(listener)), key(std::move(key)), label(std::move(label)),
      mostStrangers(expected + kSpareStrangers) {}

std::vector<Guest> Doorkeeper::admit(Naps &naps) {
  std::vector<pollfd> interests{listener.interest()};
  for (const Stranger &stranger : strangers)
    interests.push_back(stranger.connection.interest());
  for (const Connection &connection : proven)
    interests.push_back(connection.interest());
  naps.until(std::move(interests));

  for (Stranger &stranger : strangers)
    checkProof(stranger);
  std::erase_if(strangers, [](const Stranger &stranger) { return stranger.connection.isClosed(); });
  challengeNewcomers();

  std::vector<Guest> guests;
  for (Connection &connection : proven)
    if (std::optional<std::string> request = connection.receive(kMostRequestBytes))
      guests.push_back({std::exchange(connection, Connection()), std::move(*request)});
  std::erase_if(proven, std::mem_fn(&Connection::isClosed));
  return guests;
}

/// Once the room is full, whoever has been silent for longest makes way, one in each round. A rank
/// to which that happens calls again.
void Doorkeeper::challengeNewcomers() {
  if (strangers.size() >= mostStrangers)
    strangers.pop_front();

  while (strangers.size() < mostStrangers) {
    std::optional<Connection> accepted = listener.accept();
    if (!accepted)
      return;
    std::string challenge = randomBytes(kChallengeBytes);
    accepted->send(fmt::format("{}{}{}", kOpening, challenge, label));
    strangers.push_back({std::move(*accepted), std::move(challenge)});
  }
}

void Doorkeeper::checkProof(Stranger &stranger) {
  std::optional<std::string> answer = stranger.connection.receive(kChallengeBytes + kProofBytes);
  if (!answer)
    return;

  // There is one try: a connection that fails it closes here.
  Connection connection = std::exchange(stranger.connection, Connection());
  if (answer->size() != kChallengeBytes + kProofBytes)
    return;
  std::string challenges = stranger.challenge + answer->substr(0, kChallengeBytes);
  int port = listener.port();
  if (!isSameProof(answer->substr(kChallengeBytes), prove(key, "guest", port, challenges)))
    return;

  connection.send(prove(key, "host", port, challenges));
  proven.push_back(std::move(connection));
}

Connection knock(const Endpoint &host, const KeyFinder &findKey, double seconds,
                 std::string &whyNot) {
  auto giveUp = [&](const char *reason) {
    whyNot = reason;
    return Connection();
  };
  Connection connection = host.connect(whyNot);
  if (connection.isClosed())
    return connection;

  std::string opening = connection.await(seconds, kMostOpeningBytes);
  if (!opening.starts_with(kOpening) || opening.size() < kOpening.size() + kChallengeBytes)
    return giveUp("another program, or another version of zerocc, is there");
  std::optional<std::string> key = findKey(opening.substr(kOpening.size() + kChallengeBytes));
  if (!key)
    return giveUp("another job is there");

  std::string own = randomBytes(kChallengeBytes);
  std::string challenges = opening.substr(kOpening.size(), kChallengeBytes) + own;
  connection.send(own + prove(*key, "guest", host.port, challenges));
  if (!isSameProof(connection.await(seconds, kProofBytes),
                   prove(*key, "host", host.port, challenges)))
    return giveUp("what is there has another key, or another ZEROCC_SECRET");
  return connection;
}

} // namespace zerocc::runtime
