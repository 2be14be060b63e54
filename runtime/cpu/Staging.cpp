// Passes data between a host's ranks in rounds, through a ring of slots in each one's outbox.

#include "runtime/cpu/Staging.h"

namespace zerocc::runtime::cpu {

int Staging::laggard(plan::Group group, Counter Outbox::*counter, uint32_t value) const {
  for (uint32_t index = 0; index < group.size(); ++index) {
    int peer = plan::groupMember(group, rank, static_cast<int>(index));
    if (!(outboxOf(peer).*counter).hasReached(value))
      return peer;
  }
  return -1;
}

void Staging::awaitAll(plan::Group group, Counter Outbox::*counter, uint32_t value) const {
  for (int peer = 0; (peer = laggard(group, counter, value)) >= 0;)
    (outboxOf(peer).*counter).await(value, peer, timeoutSeconds);
}

void Staging::run(const Pass &pass, plan::Group group) {
  Outbox &own = outboxOf(rank);
  const uint32_t first = read, last = first + static_cast<uint32_t>(pass.rounds());
  while (read != last) {
    // Writing comes first, so that peers have a whole ring to work on before they need to sleep.
    plan::Group &slotReaders = readers[written % kSlots];
    uint32_t freedBy = written - kSlots + 1;
    bool mustWrite = written == read;
    if (mustWrite)
      awaitAll(slotReaders, &Outbox::read, freedBy);
    if (mustWrite || (written != last && laggard(slotReaders, &Outbox::read, freedBy) < 0)) {
      pass.write(written - first, own.slots[written % kSlots]);
      slotReaders = group;
      own.written.raiseTo(++written);
      continue;
    }

    awaitAll(group, &Outbox::written, read + 1);
    for (uint32_t index = 0; index < group.size(); ++index)
      slots[index] =
          outboxOf(plan::groupMember(group, rank, static_cast<int>(index))).slots[read % kSlots];
    pass.read(read - first, std::span(slots).first(group.size()));
    own.read.raiseTo(++read);
  }
}

} // namespace zerocc::runtime::cpu
