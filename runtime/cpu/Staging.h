// How bytes pass between the ranks of one machine.

#ifndef ZEROCC_RUNTIME_CPU_STAGING_H
#define ZEROCC_RUNTIME_CPU_STAGING_H

#include "runtime/formats/Plan.h"
#include "runtime/launch/SharedMemory.h"

#include <array>

namespace zerocc::runtime::cpu {

/// Together the slots of a rank and its peer stay in the cache, and there are enough of them that
/// ranks which keep roughly in step never sleep.
constexpr size_t kSlotBytes = size_t{256} << 10;
constexpr uint32_t kSlots = 8;

/// A ring that only its owner writes. Round r of the whole run uses slot r mod `kSlots`.
struct Outbox {
  Counter written, read; // rounds that the owner has written here, and read from its peers
  alignas(4096) std::byte slots[kSlots][kSlotBytes];
};

/// One rank's part in moving a buffer, a slot at a time.
class Pass {
public:
  virtual ~Pass() = default;

  /// The same on all ranks, whichever group they are in.
  virtual size_t rounds() const = 0;
  virtual void write(size_t round, std::byte *slot) const = 0;
  /// `slots` holds what each member of the group wrote in that round, this rank included.
  virtual void read(size_t round, std::span<const std::byte *const> slots) const = 0;
};

class Staging {
public:
  /// `outboxes` has one for each of the host's `ranks`, which are consecutive.
  Staging(const SharedArray<Outbox> &outboxes, int ranks, int rank, double timeoutSeconds)
      : outboxes(outboxes), rank(rank), firstRank(rank / ranks * ranks),
        timeoutSeconds(timeoutSeconds), slots(ranks) {
    readers.fill(plan::groupOrAlone(nullptr));
  }

  /// Every rank of the host runs the same passes in the same order, over groups that lie within it.
  /// Each round is written before it is read.
  void run(const Pass &pass, plan::Group group);

private:
  Outbox &outboxOf(int member) const { return outboxes[member - firstRank]; }
  /// A member of `group` whose counter is still below `value`, or -1.
  int laggard(plan::Group group, Counter Outbox::*counter, uint32_t value) const;
  void awaitAll(plan::Group group, Counter Outbox::*counter, uint32_t value) const;

  const SharedArray<Outbox> &outboxes;
  int rank, firstRank;
  double timeoutSeconds;
  uint32_t written = 0, read = 0;
  std::array<plan::Group, kSlots> readers; // of what each slot holds
  std::vector<const std::byte *> slots;
};

} // namespace zerocc::runtime::cpu

#endif // ZEROCC_RUNTIME_CPU_STAGING_H
