// The list of streams, and the vector clock that orders commands across them.

#ifndef ZEROCC_DIALECTS_SCHED_STREAMS_H
#define ZEROCC_DIALECTS_SCHED_STREAMS_H

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/DialectImplementation.h"

#include "dialects/sched/SchedEnums.h.inc"

#include <array>

namespace zerocc::sched {

constexpr std::array kStreams{Stream::Compute, Stream::Collectives, Stream::CopiesIn,
                              Stream::CopiesOut, Stream::Host};
static_assert(kStreams.size() == getMaxEnumValForStream() + 1);

/// A value for each stream.
template <typename T>
class PerStream {
public:
  T &operator[](Stream stream) { return values[llvm::to_underlying(stream)]; }
  const T &operator[](Stream stream) const { return values[llvm::to_underlying(stream)]; }

private:
  std::array<T, kStreams.size()> values{};
};

/// How many commands of each stream are known to be over at some point of some stream.
struct VectorClock : PerStream<int64_t> {
  /// Learns all that `other` knows, as a stream does by waiting for an event.
  void join(const VectorClock &other) {
    for (Stream stream : kStreams)
      (*this)[stream] = std::max((*this)[stream], other[stream]);
  }
};

} // namespace zerocc::sched

#endif // ZEROCC_DIALECTS_SCHED_STREAMS_H
