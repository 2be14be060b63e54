// Declares the communicator of CPU ranks.

#ifndef ZEROCC_RUNTIME_CPU_COMMUNICATOR_H
#define ZEROCC_RUNTIME_CPU_COMMUNICATOR_H

#include "runtime/cpu/Network.h"
#include "runtime/cpu/Staging.h"
#include "runtime/cpu/Streams.h"

namespace zerocc::runtime::cpu {

struct Pieces;

/// Within a host, a byte is copied into its sender's outbox once, and from there straight into its
/// destination or its sum. Floats are summed in float32 in rank order and rounded once.
///
/// A group that spans hosts is split into one within each host and one across them, so that a
/// gathered or summed byte enters a host once. A sum is then rounded in each of the two.
class CpuCommunicator final : public Communicator {
public:
  /// With no `network`, this host has all ranks.
  CpuCommunicator(Streams &streams, const SharedArray<Outbox> &outboxes, int ranksPerHost, int rank,
                  double timeoutSeconds, std::unique_ptr<Network> network = nullptr);

private:
  /// Member c * within.size() + w of a group is member w of `within`, and member c of `across`.
  struct Split {
    plan::Group within, across;
  };

  Task prepareCollective(Stream stream, const CollectiveArguments &collective) override;
  Task prepareExchange(Stream stream, const ExchangeArguments &exchange) override;

  Split split(plan::Group group) const;
  void run(const Pieces &pieces, Split groups);
  void runWithinHost(const Pieces &pieces);
  void gatherAcrossHosts(const Pieces &pieces, Split groups);
  void swapAcrossHosts(const Pieces &pieces, Split groups);
  void sumAcrossHosts(const Pieces &pieces, Split groups);

  Streams &streams;
  Staging staging;
  int ranksPerHost;
  std::unique_ptr<Network> network;
  std::optional<Mapping> partialSums;
};

} // namespace zerocc::runtime::cpu

#endif // ZEROCC_RUNTIME_CPU_COMMUNICATOR_H
