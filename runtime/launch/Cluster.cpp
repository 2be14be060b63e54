// Finds which processes share a host, and gathers and broadcasts through rank 0.

#include "runtime/launch/Cluster.h"

#include "runtime/base/Hash.h"
#include "runtime/launch/Vitals.h"

#include <climits>
#include <filesystem>
#include <fstream>
#include <map>
#include <sched.h>

namespace zerocc::runtime {
namespace {

/// How a process introduces itself, with its host's name as the text.
struct Card {
  /// Processes on one machine share cores. On one host they can also share memory and loopback.
  uint64_t machine, host;
  int64_t localSize;
  cpu_set_t cores;
};

Note<Card> ownCard(const Launch &launch) {
  char name[HOST_NAME_MAX + 1] = {};
  gethostname(name, HOST_NAME_MAX);
  std::string machine;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> machine;
  std::string host = machine += name;
  for (const char *space : {"/proc/self/ns/ipc", "/proc/self/ns/net"}) {
    std::error_code absent;
    host += std::filesystem::read_symlink(space, absent);
  }
  Note<Card> card{{hashName(machine), hashName(host), launch.localSize.value_or(0), {}}, name};
  sched_getaffinity(0, sizeof card.fields.cores, &card.fields.cores);
  return card;
}

int countRanksPerHost(const std::vector<Note<Card>> &cards) {
  std::map<uint64_t, size_t> counts;
  for (const Note<Card> &card : cards)
    ++counts[card.fields.host];
  size_t count = counts[cards[0].fields.host];
  for (const Note<Card> &card : cards)
    if (counts[card.fields.host] != count)
      fail("the host {} has {} ranks, and {} has {}; start the same number of ranks per node",
           cards[0].text, count, card.text, counts[card.fields.host]);
  for (size_t rank = 0; rank < cards.size(); ++rank)
    if (cards[rank].fields.host != cards[rank / count * count].fields.host)
      fail("rank {} is on another host than rank {}; give each host {} consecutive ranks, as with "
           "`srun --distribution=block` or `mpirun --map-by slot`",
           rank, rank / count * count, count);
  // A launcher may run several of its nodes on one host.
  auto told = static_cast<size_t>(cards[0].fields.localSize);
  return static_cast<int>(told > 0 && count % told == 0 ? told : count);
}

} // namespace

Cluster::Cluster(const Launch &launch, const Identity &identity, const RunFlags &flags)
    : meeting(meet(launch, identity, flags)), timeoutSeconds(flags.timeoutSeconds),
      place{.rank = *launch.rank} {
  for (int rank = 0; rank < launch.worldSize; ++rank)
    rankNames.push_back(fmt::format("rank {}", rank));
  findHosts(launch);
  if (!place.isOnOneMachine)
    findAddress();
}

void Cluster::findHosts(const Launch &launch) {
  std::vector<Note<Card>> cards;
  for (const std::string &message : allGather(ownCard(launch).encode()))
    cards.push_back(Note<Card>::decode(message));
  place.ranksPerHost = countRanksPerHost(cards);
  const Card &own = cards[place.rank].fields;
  place.isOnOneMachine =
      launch.isOnOneMachine() || cards.front().fields.host == cards.back().fields.host;

  // mpirun and srun may have bound each rank to a few cores, or groups of them to a socket.
  cpu_set_t all = own.cores, common;
  int sharers = 0;
  for (size_t rank = 0; rank < cards.size(); ++rank) {
    const Card &other = cards[rank].fields;
    if (!place.isOnOneMachine)
      rankNames[rank] += " on " + cards[rank].text;
    if (other.machine != own.machine)
      continue;
    CPU_OR(&all, &all, &other.cores);
    CPU_AND(&common, &own.cores, &other.cores);
    sharers += CPU_COUNT(&common) > 0;
  }
  allCores = std::max(CPU_COUNT(&all), 1);
  coreShare = std::max(CPU_COUNT(&own.cores) / std::max(sharers, 1), 1);
}

/// The address over which this host talks to another. Rank 0's neighbours may have reached it over
/// loopback, so they take the one by which the last rank did.
void Cluster::findAddress() {
  std::string own = meeting.ranks.back().localAddress();
  std::string first = allGather(place.rank == 0 ? own : "").front();
  place.address = place.rank < place.ranksPerHost ? first : own;
}

void Cluster::await(int peer, const std::function<bool(Connection &)> &isDone) {
  Connection &connection = meeting.ranks[std::max(peer - 1, 0)];
  Waiting waiting;
  Stall stall;
  for (Naps naps; !isDone(connection); stall.add(naps.until({connection.interest()}))) {
    if (connection.isClosed())
      throw PeerError(Activity::LostPeer,
                      fmt::format("{} has gone; see its own output", rankNames[peer]));
    if (stall.seconds() > timeoutSeconds)
      throw silenceOf(rankNames[peer], timeoutSeconds);
  }
}

std::string Cluster::receiveFrom(int peer) {
  std::optional<std::string> message;
  await(peer, [&](Connection &connection) { return (message = connection.receive()).has_value(); });
  return std::move(*message);
}

std::vector<std::string> Cluster::allGather(std::string_view own) {
  std::vector<std::string> all(rankNames.size());
  auto worldSize = static_cast<int>(all.size());
  if (place.rank > 0) {
    meeting.ranks[0].send(own);
    std::string answer = receiveFrom(0);
    std::string_view rest = answer;
    for (std::string &part : all) {
      uint64_t length = Note<uint64_t>::decode(rest.substr(0, sizeof length)).fields;
      part = rest.substr(sizeof length, length);
      rest.remove_prefix(sizeof length + part.size());
    }
    return all;
  }

  std::string answer;
  for (int rank = 0; rank < worldSize; ++rank) {
    all[rank] = rank == 0 ? std::string(own) : receiveFrom(rank);
    answer += Note<uint64_t>{all[rank].size(), all[rank]}.encode();
  }
  for (int rank = 1; rank < worldSize; ++rank) {
    meeting.ranks[rank - 1].send(answer);
    await(rank, &Connection::flush);
  }
  return all;
}

void Cluster::broadcast(std::span<std::byte> bytes, int root) {
  auto *characters = reinterpret_cast<char *>(bytes.data());
  allGather({characters, place.rank == root ? bytes.size() : 0})[root].copy(characters,
                                                                            bytes.size());
}

} // namespace zerocc::runtime
