// Collectives between the ranks' device memories.

#ifndef ZEROCC_RUNTIME_COMMUNICATOR_H
#define ZEROCC_RUNTIME_COMMUNICATOR_H

#include "runtime/Device.h"
#include "runtime/formats/Traffic.h"

#include <memory>

namespace zerocc::runtime {

/// Over g ranks, with pieces of `bytes` / g:
///
///   kind           source   destination
///   AllGather      a piece  `bytes`: the members' pieces in order
///   ReduceScatter  `bytes`  a piece: the sum of the members' pieces at this rank's index
///   AllReduce      `bytes`  `bytes`: the sum; it may be the source
///   AllToAll       `bytes`  `bytes`: piece i is member i's piece at this rank's index
///
/// Sums are of F32, BF16, F16 or I64. A group may have one member.
struct CollectiveArguments {
  plan::CollectiveKind kind;
  const void *source;
  void *destination;
  size_t bytes;
  plan::DType type;
  plan::Group group;
  /// Unless it is None, the destination of a reduce-scatter of floats has float32 elements.
  plan::Total total = plan::Total::None;
};

/// `source` counts only on the sender, and `destination` only on the receiver.
struct TransferArguments {
  const void *source;
  void *destination;
  size_t bytes;
  int sender, receiver;
};

/// The transfers of all ranks, in the same order on each. One to the sender is a local copy.
struct ExchangeArguments {
  std::vector<TransferArguments> transfers;
};

/// Every rank prepares the same collectives in the same order, so preparing may itself communicate,
/// and then issues them in one order.
class Communicator {
public:
  explicit Communicator(int rank) : ownRank(rank) {}
  virtual ~Communicator() = default;

  Task prepare(Stream stream, const CollectiveArguments &collective) {
    return counted(prepareCollective(stream, collective),
                   plan::sentBytes(collective.kind, collective.bytes, collective.group.size()));
  }

  Task prepare(Stream stream, const ExchangeArguments &exchange) {
    uint64_t sent = 0;
    for (const TransferArguments &transfer : exchange.transfers)
      sent += plan::sentBytes(ownRank, transfer.sender, transfer.receiver, transfer.bytes);
    return counted(prepareExchange(stream, exchange), sent);
  }

  /// `device.capture(issue)`, whose every run counts what `issue` sends once.
  Task capture(Device &device, Task issue) {
    auto each = std::make_shared<plan::Traffic>();
    Task replay = device.capture([this, each, issue = std::move(issue)] {
      plan::Traffic before = issued;
      issue();
      *each = {issued.collectives - before.collectives, issued.sentBytes - before.sentBytes};
      issued = before;
    });
    return [this, each, replay = std::move(replay)] {
      replay();
      issued.collectives += each->collectives;
      issued.sentBytes += each->sentBytes;
    };
  }

  int rank() const { return ownRank; }

  /// All that this rank has issued so far.
  plan::Traffic traffic() const { return issued; }

private:
  virtual Task prepareCollective(Stream stream, const CollectiveArguments &collective) = 0;
  virtual Task prepareExchange(Stream stream, const ExchangeArguments &exchange) = 0;

  Task counted(Task task, uint64_t sentBytes) {
    return [this, task = std::move(task), sentBytes] {
      ++issued.collectives;
      issued.sentBytes += sentBytes;
      task();
    };
  }

  int ownRank;
  plan::Traffic issued;
};

} // namespace zerocc::runtime

#endif // ZEROCC_RUNTIME_COMMUNICATOR_H
