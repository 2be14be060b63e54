// What counts as sent: one definition for a plan's static figures and a communicator's own.

#ifndef ZEROCC_RUNTIME_FORMATS_TRAFFIC_H
#define ZEROCC_RUNTIME_FORMATS_TRAFFIC_H

#include "runtime/formats/Plan.h"

namespace zerocc::plan {

struct Traffic {
  uint64_t collectives = 0, sentBytes = 0;
};

/// A collective over g ranks sends (g - 1) / g of its whole buffer, an all-reduce twice that.
constexpr uint64_t sentBytes(CollectiveKind kind, uint64_t wholeBytes, uint64_t groupSize) {
  return (kind == CollectiveKind::AllReduce ? 2 : 1) * wholeBytes * (groupSize - 1) / groupSize;
}

/// What one transfer of an exchange costs `rank`.
constexpr uint64_t sentBytes(int rank, int sender, int receiver, uint64_t bytes) {
  return sender == rank && receiver != rank ? bytes : 0;
}

inline uint64_t wholeBytes(const Collective &collective) {
  return std::max(collective.source()->bytes(), collective.destination()->bytes());
}

} // namespace zerocc::plan

#endif // ZEROCC_RUNTIME_FORMATS_TRAFFIC_H
