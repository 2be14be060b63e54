// Runs collectives and exchanges within a host and across hosts.

#include "runtime/cpu/Communicator.h"

#include "runtime/cpu/Passes.h"

namespace zerocc::runtime::cpu {
namespace {

using plan::CollectiveKind;

/// Holds a chunk of the sums that leave for each other host, and of those that arrive.
constexpr size_t kPartialSumBytes = size_t{8} << 20;

/// In a direct all-reduce each member reads every member's buffer. Beyond two members, a large one
/// moves less as a reduce-scatter and an all-gather; only what does not divide goes directly.
std::vector<Pieces> partsOf(const CollectiveArguments &collective, int rank) {
  size_t members = collective.group.size();
  const auto *source = static_cast<const std::byte *>(collective.source);
  auto *destination = static_cast<std::byte *>(collective.destination);
  auto part = [&](CollectiveKind kind, const std::byte *from, std::byte *to, size_t bytes) {
    return Pieces{
        kind, collective.type, from, to, bytes, bytes, collective.group, collective.total};
  };
  if (collective.kind != CollectiveKind::AllReduce)
    return {part(collective.kind, source, destination, collective.bytes / members)};
  if (members <= 2 || collective.bytes <= kSlotBytes)
    return {part(collective.kind, source, destination, collective.bytes)};
  size_t pieceBytes = collective.bytes / members / kCacheLine * kCacheLine;
  size_t body = pieceBytes * members;
  std::byte *piece = destination + plan::indexInGroup(collective.group, rank) * pieceBytes;
  return {part(CollectiveKind::ReduceScatter, source, piece, pieceBytes),
          part(CollectiveKind::AllGather, piece, destination, pieceBytes),
          part(collective.kind, source + body, destination + body, collective.bytes - body)};
}

/// A step on the way: it never ends in a total.
Pieces over(plan::Group group, Pieces pieces, const std::byte *source, std::byte *destination) {
  pieces.source = source;
  pieces.destination = destination;
  pieces.group = group;
  pieces.total = plan::Total::None;
  return pieces;
}

} // namespace

CpuCommunicator::CpuCommunicator(Streams &streams, const SharedArray<Outbox> &outboxes,
                                 int ranksPerHost, int rank, double timeoutSeconds,
                                 std::unique_ptr<Network> network)
    : Communicator(rank), streams(streams), staging(outboxes, ranksPerHost, rank, timeoutSeconds),
      ranksPerHost(ranksPerHost), network(std::move(network)) {
  if (this->network)
    partialSums.emplace(kPartialSumBytes, Mapping::Sharing::Private);
}

/// Where groups and hosts do not nest, as threes do not in fours, it all goes through the network.
CpuCommunicator::Split CpuCommunicator::split(plan::Group group) const {
  uint32_t within = group.size();
  while (network && within > 1 &&
         (group.size() % within != 0 || ranksPerHost % (group.stride() * within) != 0))
    --within;
  return {{group.stride(), within}, {group.stride() * within, group.size() / within}};
}

void CpuCommunicator::run(const Pieces &pieces, Split groups) {
  if (groups.across.size() == 1)
    runWithinHost(pieces);
  else if (pieces.kind == CollectiveKind::AllGather)
    gatherAcrossHosts(pieces, groups);
  else if (pieces.kind == CollectiveKind::AllToAll)
    swapAcrossHosts(pieces, groups);
  else
    sumAcrossHosts(pieces, groups);
}

void CpuCommunicator::runWithinHost(const Pieces &pieces) {
  if (pieces.group.size() == 1)
    copyUnlessInPlace(pieces.destination, pieces.source, pieces.bytes);
  else
    staging.run(CollectivePass(pieces, rank()), pieces.group);
}

void CpuCommunicator::gatherAcrossHosts(const Pieces &pieces, Split groups) {
  auto [within, across] = groups;
  int hosts = static_cast<int>(across.size()), own = plan::indexInGroup(across, rank());
  auto block = [&](int host) { return pieces.destination + host * pieces.stride * within.size(); };
  size_t offset = plan::indexInGroup(within, rank()) * pieces.stride;
  for (int host = 0; host < hosts; ++host) {
    if (host == own)
      continue;
    int peer = plan::groupMember(across, rank(), host);
    network->receive(peer, block(host) + offset, pieces.bytes);
    network->send(peer, pieces.source, pieces.bytes);
  }
  network->exchange();
  for (int host = 0; host < hosts; ++host)
    runWithinHost(
        over(within, pieces, host == own ? pieces.source : block(host) + offset, block(host)));
}

void CpuCommunicator::swapAcrossHosts(const Pieces &pieces, Split groups) {
  size_t neighbours = groups.within.size(), own = plan::indexInGroup(groups.across, rank());
  for (size_t member = 0; member < pieces.group.size(); ++member) {
    if (member / neighbours == own)
      continue;
    int peer = plan::groupMember(pieces.group, rank(), static_cast<int>(member));
    network->receive(peer, pieces.destination + member * pieces.stride, pieces.bytes);
    network->send(peer, pieces.source + member * pieces.stride, pieces.bytes);
  }
  network->exchange();
  size_t block = own * neighbours * pieces.stride;
  runWithinHost(over(groups.within, pieces, pieces.source + block, pieces.destination + block));
}

void CpuCommunicator::sumAcrossHosts(const Pieces &pieces, Split groups) {
  auto [within, across] = groups;
  size_t hosts = across.size(), own = plan::indexInGroup(across, rank());
  size_t lane = kPartialSumBytes / (2 * hosts) / kCacheLine * kCacheLine;
  auto leaving = [&](size_t host) { return partialSums->data() + host * lane; };
  auto arriving = [&](size_t host) { return leaving(hosts + host); };

  for (size_t offset = 0; offset < pieces.bytes; offset += lane) {
    Pieces chunk = pieces;
    chunk.bytes = std::min(lane, pieces.bytes - offset);
    const std::byte *partial = nullptr, *kept = nullptr;
    for (size_t host = 0; host < hosts; ++host) {
      // In an all-reduce, all hosts want the same sum of this one.
      if (host == 0 || pieces.kind == CollectiveKind::ReduceScatter) {
        partial = pieces.source + host * within.size() * pieces.stride + offset;
        if (within.size() > 1) {
          runWithinHost(over(within, chunk, partial, leaving(host)));
          partial = leaving(host);
        }
      }
      if (host == own) {
        kept = partial;
        continue;
      }
      int peer = plan::groupMember(across, rank(), static_cast<int>(host));
      network->receive(peer, arriving(host), chunk.bytes);
      network->send(peer, partial, chunk.bytes);
    }
    network->exchange();
    sumInOrder(pieces, offset, chunk.bytes, hosts, own, [&](size_t host) -> const std::byte * {
      return host == own ? kept : arriving(host);
    });
  }
}

Task CpuCommunicator::prepareCollective(Stream stream, const CollectiveArguments &collective) {
  return streams.run(stream,
                     [this, groups = split(collective.group), parts = partsOf(collective, rank())] {
                       for (const Pieces &part : parts)
                         run(part, groups);
                     });
}

Task CpuCommunicator::prepareExchange(Stream stream, const ExchangeArguments &exchange) {
  int first = rank() / ranksPerHost * ranksPerHost;
  auto isHere = [&](int member) { return member >= first && member < first + ranksPerHost; };
  ExchangeArguments within, across;
  for (TransferArguments transfer : exchange.transfers) {
    if (isHere(transfer.sender) && isHere(transfer.receiver)) {
      transfer.sender -= first;
      transfer.receiver -= first;
      within.transfers.push_back(transfer);
    } else if (transfer.sender == rank() || transfer.receiver == rank()) {
      across.transfers.push_back(transfer);
    }
  }
  return streams.run(stream,
                     [this, across, pass = ExchangePass(within, ranksPerHost, rank() - first)] {
                       for (const TransferArguments &transfer : across.transfers) {
                         if (transfer.sender == rank())
                           network->send(transfer.receiver, transfer.source, transfer.bytes);
                         else
                           network->receive(transfer.sender, transfer.destination, transfer.bytes);
                       }
                       if (!across.transfers.empty())
                         network->exchange();
                       staging.run(pass, plan::Group(1, ranksPerHost));
                       pass.copyLocal();
                     });
}

} // namespace zerocc::runtime::cpu
